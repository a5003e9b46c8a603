//! Work that cannot fit, work that is interrupted, and data that can be read only once.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::{Command, Stdio};

use gengap::{Status, Summary};

use crate::support::{SMALL, Sandbox};

/// The exit status and the messages of a command that may map 4 GB.
fn capped(sandbox: &Sandbox, arguments: &str) -> (Option<i32>, String) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 4000000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_gengap")]);
    let output =
        shell.args(arguments.split_whitespace()).current_dir(sandbox.path("")).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn what_cannot_fit_is_refused_with_the_key_to_lower() {
    let sandbox = Sandbox::with(SMALL);
    for (flags, key) in [
        ("--set optimizer.steps=2e8", "optimizer.steps"),
        ("--set data.train_size=1e8", "data.train_size"),
        ("--set data.train_size=7e7", "data.train_size"),
        ("--set model.hidden=[20000,20000]", "model's size"),
        ("--set model.hidden=[3000,3000] --set twin.pairs=100", "twin.pairs"),
        (
            "--set data.dimension=[1,900,900] --set data.train_size=16 --set data.test_size=0 \
             --unset model --set model.layers=[{kind='conv',filters=1,size=61},'mean-pool']",
            "windows",
        ),
        ("--set optimizer.steps=1e7 --set log.evals=1e7", "log.evals"),
    ] {
        for command in ["check c.toml", "run c.toml --threads 2"] {
            let (status, message) = capped(&sandbox, &format!("{command} {flags}"));
            assert!(
                status == Some(2) && message.contains("memory") && message.contains(key),
                "{flags}: {message}"
            );
        }
    }
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn outputs_that_would_not_fit_at_once_are_scored_in_pieces() {
    let sandbox = Sandbox::with(SMALL);
    let flags = "--set model.hidden=[1] --set data.class_count=10000 --set data.test_size=60000 \
                 --set log.evals=1 --set optimizer.steps=1 --set bounds.draws=0";
    let (status, message) = capped(&sandbox, &format!("run c.toml --threads 2 {flags}"));
    assert_eq!(status, Some(0), "{message}");
}

#[test]
fn a_signal_during_the_draws_keeps_the_training() {
    let sandbox = Sandbox::with(SMALL);
    let command =
        "run c.toml --out out --json --set bounds.draws=1e8 --set log.checkpoint_seconds=0";
    let child =
        sandbox.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    while sandbox.path("out/seed=0/steps.bin").metadata().map_or(0, |file| file.len()) < 60 * 28 {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    let summaries: Vec<Summary> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), summaries[0].status, summaries[0].steps),
        (Some(143), Status::Interrupted, 60)
    );
}

#[test]
fn a_pipe_gives_what_its_file_does() {
    let sandbox = Sandbox::with(
        "data.source = 't.csv'\nmodel.kind = 'linear'\noptimizer = { kind = 'sgd', steps = 20 }",
    );
    let rows = (0..30_000_u64)
        .map(|row| format!("{}.5,{}.25,{}\n", row * 7919 % 10_007, row * row % 977, row % 3 / 2));
    let table = "a,b,label\n".to_owned() + &rows.collect::<String>();
    sandbox.write("t.csv", &table);
    let piped = |arguments: &str| {
        let mut child = sandbox
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(table.as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    };
    let from_file = sandbox.run("").remove(0);
    let from_pipe: Vec<Summary> =
        serde_json::from_str(&piped("run c.toml --json --set data.source=/dev/stdin")).unwrap();
    assert_eq!(
        (&from_pipe[0].identity, from_pipe[0].train),
        (&from_file.identity, from_file.train)
    );
    assert_eq!(piped("predict out /dev/stdin"), sandbox.exits(0, "predict out t.csv").0);
}

#[test]
fn small_files_that_unpack_to_too_much_are_refused() {
    let sandbox = Sandbox::new();
    let mut workbook = zip::ZipWriter::new(std::fs::File::create(sandbox.path("t.xlsx")).unwrap());
    let quickly = zip::write::SimpleFileOptions::default().compression_level(Some(1));
    workbook.start_file("xl/workbook.xml", quickly).unwrap();
    (0..1100).for_each(|_| workbook.write_all(&[b' '; 1 << 20]).unwrap());
    workbook.finish().unwrap();
    // A header alone, of a JPEG with 60,000 pixels each way.
    let mut jpeg = Vec::new();
    let encoder = image::codecs::jpeg::JpegEncoder::new(&mut jpeg);
    image::GrayImage::new(8, 8).write_with_encoder(encoder).unwrap();
    let frame = jpeg.windows(2).position(|mark| mark == [0xFF, 0xC0]).unwrap();
    jpeg[frame + 5..][..4].copy_from_slice(&[0xEA, 0x60, 0xEA, 0x60]);
    ["a", "b"].iter().for_each(|class| sandbox.write(&format!("images/{class}/1.jpg"), &jpeg));
    for source in ["t.xlsx", "images"] {
        let (status, message) = capped(&sandbox, &format!("certify {source}"));
        assert!(status == Some(2) && message.contains("memory"), "{source}: {message}");
    }
}
