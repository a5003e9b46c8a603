//! `engine.device = "cuda"` through the command.

use crate::support::{SMALL, Sandbox};

#[cfg(not(feature = "cuda"))]
#[test]
fn the_default_build_says_how_to_get_a_gpu_build() {
    for command in ["run", "check"] {
        Sandbox::with(SMALL)
            .refuses(&format!("{command} c.toml --set engine.device=cuda"), &["--features cuda"]);
    }
}

#[test]
fn a_data_weight_is_refused_on_a_gpu() {
    let command = "run c.toml --set engine.device=cuda --set optimizer.data_weight=100";
    Sandbox::with(SMALL).refuses(command, &["has not been checked on a GPU"]);
}

#[cfg(feature = "cuda")]
#[test]
fn a_cuda_build_without_a_card_says_so_before_training() {
    let sandbox = Sandbox::with(SMALL);
    let output = sandbox
        .command("run c.toml --set engine.device=cuda")
        .env("CUDA_VISIBLE_DEVICES", "")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no GPU can be used"));
}

#[cfg(feature = "cuda")]
#[test]
fn every_bound_has_the_same_standing_on_cuda_as_on_the_cpu() {
    let flags = "--sweep engine.device=[cpu,cuda] --sweep engine.kind=[native,candle] --set \
                 optimizer.clip=1";
    for more in [
        "--set optimizer.batch_size=full",
        "--set bounds.prior_fraction=0.5 --set bounds.certify_at=[30]",
    ] {
        let summaries = Sandbox::with(SMALL).run(&format!("{flags} {more}"));
        let standings = |index: usize| {
            summaries[index].bounds.iter().map(|bound| bound.standing).collect::<Vec<_>>()
        };
        assert!((1..4).all(|index| standings(index) == standings(0)));
        // The two engines of a device share their noise, so they must agree in value too.
        for [native, candle] in summaries.as_chunks().0 {
            let [native, candle] =
                [native, candle].map(|run| run.bound("sgld-certificate").unwrap().value.unwrap());
            assert!((native - candle).abs() < 1e-3, "{native} against {candle}");
        }
    }
}
