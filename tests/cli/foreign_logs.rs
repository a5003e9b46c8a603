//! `gengap bounds`, on our own traces and on other people's.

use gengap::bounds::{BoundResult, Standing};

use crate::support::{SMALL, Sandbox};

const LOG: &str = "step,step_size,grad_norm\n0,0.5,2\n1,0.25,1\n2,0.25,1\n";
const CONVEX: &str = "-n 100 --convex --lipschitz 2 --smoothness 1";

fn bounds(sandbox: &Sandbox, arguments: &str) -> Vec<BoundResult> {
    serde_json::from_str(&sandbox.exits(0, &format!("bounds --json {arguments}")).0).unwrap()
}

fn find<'a>(results: &'a [BoundResult], id: &str) -> &'a BoundResult {
    results.iter().find(|result| result.id == id).unwrap()
}

#[test]
fn our_own_trace_gives_its_run_s_values_in_its_folder_or_out_of_it() {
    let sandbox = Sandbox::with(SMALL);
    let run =
        sandbox.run("--set optimizer.weight_decay=0.1 --set optimizer.batch_size=full").remove(0);
    let values =
        |results: &[BoundResult]| results.iter().map(|result| result.value).collect::<Vec<_>>();
    assert_eq!(values(&bounds(&sandbox, "out/seed=0/trace.csv")), values(&run.bounds));

    sandbox.write("copy.csv", sandbox.read("out/seed=0/trace.csv"));
    let [train, test] = [run.train, run.test].map(|score| score.unwrap().error.unwrap());
    let flags = format!(
        "--lambda 0.1 --beta 500 --parameters 75 --train-error {train} --test-error {test} \
         --test-size 200"
    );
    let copied = bounds(&sandbox, &format!("copy.csv -n 200 --batch-size 200 {flags}"));
    assert_eq!(copied.iter().filter(|result| result.standing == Standing::Estimate).count(), 8);
    for (copied, own) in
        copied.iter().zip(&run.bounds).filter(|(_, own)| own.id != "pac-bayes-gaussian")
    {
        assert_eq!((copied.value, copied.measured), (own.value, own.measured), "{}", own.id);
    }
}

#[test]
fn a_thinned_or_cut_trace_of_ours_is_refused() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("--set log.every=2");
    sandbox.refuses("bounds out/seed=0/trace.csv", &["line 3", "step 1 is missing"]);
    sandbox.run("");
    let trace = String::from_utf8(sandbox.read("out/seed=0/trace.csv")).unwrap();
    sandbox.write("out/seed=0/trace.csv", trace.split_inclusive('\n').take(41).collect::<String>());
    sandbox.refuses("bounds out/seed=0/trace.csv", &["40 rows", "60 steps"]);
}

#[test]
fn logs_as_people_save_them_give_one_result() {
    let sandbox = Sandbox::new();
    for (log, flags) in [
        (LOG, ""),
        ("\u{feff}Step;LR;grad_norm\r\n0;0,5;2\r\n1;0,25;1\r\n\r\n2;0,25;1", ""),
        (
            ",global_step,rate,note\n0,0.0,5e-1,a\n1,1.0,.25,\n2,2.0,0.25,\"b,c\"\n",
            "--column step_size=rate",
        ),
        ("step\tlr\n1\t0.5\n2\t0.25\n3\t0.25\n", "--steps 3"),
        ("Step,Learning Rate,loss\n0,0.5,tensor(3.)\n1,0.25,\n2,0.25,1\n", ""),
        ("step,lr,val_loss\n0,0.5,\n1,0.25,\n1,,0.4\n2,0.25,\n", ""),
        ("loss\n3\n2\n", "--steps 2 --step-size 0.5"),
    ] {
        sandbox.write("log.csv", log);
        let results = bounds(&sandbox, &format!("log.csv {CONVEX} {flags}"));
        // 2 L² Σ η / n
        let result = find(&results, "sgd-convex");
        assert_eq!(
            (result.value, result.standing, result.measured),
            (Some(0.08), Standing::Estimate, None),
            "{log}"
        );
    }
}

#[test]
fn a_faulty_log_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (log, flags, words) in [
        ("step,lr\n0,1\n1,1\n3,1\n", "", &["line 4", "step 2 is missing"][..]),
        ("step,lr\r\n0,1\r\n2,1\r\n", "", &["line 3", "step 1 is missing"]),
        ("step,lr\n5,1\n6,1\n", "--steps 2", &["step 0 is missing"]),
        ("step,lr\n1,1\n2,1\n", "", &["step 0 is missing", "--steps"]),
        ("step,lr\n0,1\n1,1\n1,1\n", "", &["step 1 follows step 1"]),
        ("lr\n1\n1\n", "", &["`step`", "--steps"]),
        ("step,rate\n0,1\n", "", &["`step_size`", "--column"]),
        ("step,lr,grad_norm\n0,1,1\n1,1,\n", "", &["line 3", "grad_norm", "every step"]),
        ("step,lr,grad_norm\n0,1,1\n1,1,nan\n", "", &["line 3", "finite"]),
        ("step,lr,grad_norm\n0,1,nan\n", "", &["line 2", "finite"]),
        ("step,lr,log_ratio\n0,1,1\n1,1,-inf\n", "", &["line 3", "finite"]),
        ("step,lr,loss\n0,1,1\n1,1,nan\n", "", &["line 3", "finite"]),
        ("step,lr,grad_norm\n0,1,tensor(0.5)\n", "", &[".item()"]),
        ("step,lr\n0,-1\n", "", &["negative"]),
        ("step,lr\n", "", &["no steps"]),
        ("step,lr,noise_std\n0,1,0.5\n", "--beta 2", &["noise_std", "--inverse-temperature"]),
        (LOG, "--steps 4", &["3 rows", "4 steps"]),
        (LOG, "--column grad_norm=gradnorm", &["nearest is `grad_norm`"]),
        (LOG, "--column lr=step_size", &["one of step, step_size"]),
        (LOG, "--train-error 5.8", &["from 0 to 1"]),
        (LOG, "--batch-size 101", &["--batch-size"]),
    ] {
        sandbox.write("log.csv", log);
        sandbox.refuses(&format!("bounds log.csv {CONVEX} {flags}"), words);
    }
    sandbox.refuses("bounds log.csv", &["--train-size"]);
    sandbox.refuses("bounds absent.csv -n 5", &["absent.csv"]);
}

#[test]
fn under_momentum_the_gradient_s_norm_does_not_stand_in_for_the_drift_s() {
    let sandbox = Sandbox::new();
    let flags = "log.csv -n 100 --beta 10 --train-error 0.1";
    let standing =
        |extra: &str, id| find(&bounds(&sandbox, &format!("{flags} {extra}")), id).standing;
    sandbox.write("log.csv", LOG);
    assert_eq!(standing("", "sgld-pac-bayes-kl"), Standing::Estimate);
    assert_eq!(standing("--momentum 0.9", "sgld-pac-bayes-kl"), Standing::NotApplicable);
    sandbox.write("log.csv", "step,lr,grad_norm,drift_norm\n0,1,1,1\n1,1,1,1.9\n");
    assert_eq!(standing("", "sgld-pac-bayes-kl"), Standing::Estimate);
    assert_eq!(standing("", "sgld-pac-bayes"), Standing::NotApplicable);
}

#[test]
fn a_certificate_needs_the_drift_and_falls_to_a_test_error_above_it() {
    let sandbox = Sandbox::new();
    let flags = "log.csv -n 1000 --noise-std 0.1 --train-error 0";
    sandbox.write("log.csv", "step,lr,grad_norm,log_ratio\n0,1,1,\n1,1,1,5\n");
    assert_eq!(
        find(&bounds(&sandbox, flags), "sgld-certificate").standing,
        Standing::NotApplicable
    );
    sandbox.write("log.csv", "step,lr,drift_norm,log_ratio\n0,1,1,\n1,1,1,5\n");
    assert_eq!(find(&bounds(&sandbox, flags), "sgld-certificate").standing, Standing::Estimate);
    for size in ["", "--test-size 1000"] {
        let (text, _) = sandbox.exits(1, &format!("bounds {flags} --test-error 0.501 {size}"));
        assert!(
            text.lines()
                .any(|line| line.starts_with("sgld-certificate") && line.ends_with("REFUTED")),
            "{text}"
        );
    }
}
