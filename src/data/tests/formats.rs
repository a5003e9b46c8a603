//! The binary formats and LIBSVM, against known values.

use super::*;

const RAW: &str = "scale = false\ntest_fraction = 0";

#[test]
fn an_idx_set_is_the_same_under_any_name_folder_or_packing() {
    let plain = Folder::new();
    let other = Folder::new();
    for (name, content) in idx_files() {
        plain.file(&name.replace("-idx", ".idx"), &content);
        other.file(&format!("MNIST/raw/{name}.gz"), gzipped(content));
    }
    let loaded = load(plain.path(), "");
    assert_eq!(loaded.facts.shape, Shape { channels: 1, height: 2, width: 2 });
    assert_eq!(loaded.train().input(1), [4.0, 5.0, 6.0, 7.0].map(|pixel| pixel / 255.0));
    assert_eq!(loaded.test().targets, [2.0, 1.0, 0.0]);
    assert_eq!(load(other.path(), "").facts, loaded.facts);
    assert_eq!(load(other.path().join("MNIST"), "").facts, loaded.facts);
}

#[test]
fn missing_truncated_and_boastful_idx_files_are_refused() {
    let folder = Folder::new();
    let files = idx_files();
    files[..3].iter().for_each(|(name, content)| _ = folder.file(name, content));
    assert_refused(folder.path(), "", &["has no t10k-labels-idx1-ubyte"]);
    folder.file(files[3].0, &files[3].1);
    for (content, cause) in [
        (files[0].1[..30].to_vec(), "truncated"),
        (gzipped(&files[0].1)[..30].to_vec(), "cannot read"),
        (idx(&[1_000_000, 28, 28], 0..9), "truncated"),
        (idx(&[u32::MAX; 3], 0..9), "limit"),
        (idx(&[5, 2, 2], 0..20), "6 labels"),
        (b"<html>Forbidden</html>".to_vec(), "not an IDX file"),
    ] {
        folder.file(files[0].0, content);
        assert_refused(folder.path(), "", &[files[0].0, cause]);
    }
}

#[test]
fn cifar_is_the_same_in_records_and_in_pickles() {
    let pixels: Vec<u8> = (0..3072).map(|at| (at % 251) as u8).collect();
    let names = [
        "data_batch_1",
        "data_batch_2",
        "data_batch_3",
        "data_batch_4",
        "data_batch_5",
        "test_batch",
    ];
    let load_all = |inner: &str, ending: &str, content: &[u8]| {
        let folder = Folder::new();
        names.iter().for_each(|name| _ = folder.file(&format!("{inner}/{name}{ending}"), content));
        load(folder.path(), "")
    };
    let binary = load_all("cifar-10-batches-bin", ".bin", &[&[7], &pixels[..]].concat());
    assert_eq!(
        (binary.facts.task, &binary.train().targets),
        (Task::Classify { classes: 10 }, &vec![7.0; 5])
    );
    assert_eq!(binary.test().input(0)[1024], (1024 % 251) as f32 / 255.0);
    // The opcodes of Python 2, which wrote the published batches.
    let head =
        b"\x80\x02}q\x01(U\x04datacnumpy.core.multiarray\n_reconstruct\n(K\x01K\x01M\x00\x0c\x86\x89T\x00\x0c\x00\x00";
    let old = [head, &pixels[..], b"tbU\x06labels]q\x02(K\x07eU\x09filenames]U\x01aau."].concat();
    for pickle in [
        old,
        std::fs::read(fixture("batch-2.pickle")).unwrap(),
        std::fs::read(fixture("batch-4.pickle")).unwrap(),
    ] {
        assert_eq!(load_all("cifar-10-batches-py", "", &pickle).facts, binary.facts);
    }
    let folder = Folder::new();
    folder.file("train.bin", [&[3, 99], &pixels[..]].concat());
    folder.file("test.bin", [&[3, 42], &pixels[..]].concat());
    assert_eq!(load(folder.path(), "").test().targets, [42.0]);
    folder.file("test.bin", &pixels);
    assert_refused(folder.path(), "", &["test.bin", "truncated"]);
}

#[test]
fn numpy_arrays_of_any_type_and_order_give_the_same_rows() {
    let inputs: Vec<f32> = (0..8)
        .flat_map(|row| [row as f32 - 3.5, (row * row % 7) as f32, -((row % 3) as f32)])
        .collect();
    let folder = Folder::new();
    let names = ["plain", "compressed", "fortran", "big-endian", "one-hot", "text"];
    let gzip = folder.file("plain.npz.gz", gzipped(std::fs::read(fixture("plain.npz")).unwrap()));
    for path in names.map(|name| fixture(&format!("{name}.npz"))).into_iter().chain([gzip]) {
        let loaded = load(&path, RAW);
        assert_eq!(
            (&*loaded.train().inputs, &loaded.train().targets),
            (&inputs, &[0.0, 1.0].repeat(4)),
            "{path:?}"
        );
        assert_eq!(
            *loaded.preprocessing().examples(path.to_str().unwrap()).unwrap().0.inputs,
            inputs
        );
    }
    assert_eq!(load(fixture("text.npz"), RAW).preprocessing().classes, ["chat", "été"]);
    assert_refused(fixture("objects.npz"), "", &["`y`", "astype"]);
}

#[test]
fn numpy_images_have_their_channels_moved_first() {
    let loaded = load(fixture("images.npz"), "");
    assert_eq!(
        (loaded.facts.shape, loaded.facts.test_size),
        (Shape { channels: 3, height: 5, width: 5 }, 2)
    );
    // Channel 2, row 1, column 3 of the third image.
    assert_eq!(loaded.test().input(0)[2 * 25 + 5 + 3], (2 * 75 + (5 + 3) * 3 + 2) as f32 / 255.0);
}

fn libsvm(rows: std::ops::Range<usize>, labels: [&str; 2], base: usize) -> String {
    let line = |row: usize| {
        let entries =
            (0..3).map(|index| format!(" {}:{}", index + base, 1.5 + (row * row + index) as f64));
        format!("{}{}\n", labels[row % 2], entries.collect::<String>())
    };
    rows.map(line).collect()
}

#[test]
fn libsvm_labels_and_index_bases_give_one_model() {
    let folder = Folder::new();
    let first = load(folder.file("a", libsvm(0..40, ["-1", "+1"], 1)), "");
    assert_eq!(first.facts.shape.len(), 3);
    for (labels, base) in [(["0", "1"], 1), (["1", "2"], 1), (["-1.0", "1.0"], 0)] {
        let content = format!(
            "# made by a test\n\n{}",
            libsvm(0..40, labels, base).replace('\n', " # note\r\n")
        );
        load(folder.file("b.gz", gzipped(content)), "").assert_same_examples(&first, labels[0]);
    }
    assert_refused(
        folder.file("c", libsvm(0..3, ["0", "1"], 1) + "1 2:x\n"),
        "",
        &["line 4", "2:x"],
    );
    assert_refused(folder.file("c", "1 1:1\n0 4000000000:1\n"), "", &["limit"]);
}

#[test]
fn libsvm_files_share_their_width_and_labels() {
    let folder = Folder::new();
    folder.file("test", "2 2:5\n2 1:4 9:1\n");
    let loaded =
        load(folder.file("train", libsvm(0..40, ["1", "2"], 1)), "test = 'test'\nscale = false");
    assert_eq!(*loaded.test().inputs, [0.0, 5.0, 0.0, 4.0, 0.0, 0.0]);
    assert_eq!(loaded.test().targets, [1.0, 1.0]);
    loaded.assert_note("indices 1 to 3");
    let new = loaded
        .preprocessing()
        .examples(folder.file("new", "1:7 2:8\n").to_str().unwrap())
        .unwrap()
        .0;
    assert_eq!(*new.inputs, [7.0, 8.0, 0.0]);
}

#[test]
fn libsvm_files_that_count_from_different_numbers_are_refused() {
    let folder = Folder::new();
    for (base, other) in [(0, 1), (1, 0)] {
        let path = folder.file("train", libsvm(0..40, ["1", "2"], base));
        let new = folder.file("new", libsvm(40..45, ["1", "2"], other));
        assert_refused(&path, "test = 'new'", &["new", "indices from"]);
        let refusal = load(&path, "").preprocessing().examples(new.to_str().unwrap()).unwrap_err();
        assert!(refusal.to_string().contains("indices from"), "{refusal}");
    }
    assert_refused(folder.file("several", "1,3 1:0.5\n2 1:1\n"), "", &["line 1", "several labels"]);
    let sparse: String = (0..100).map(|row| format!("{} 1:{row} 1999999:1\n", row % 2)).collect();
    assert_refused(folder.file("sparse", sparse), "", &["too sparse"]);
}

#[test]
fn a_true_pixel_is_white() {
    let loaded = load(fixture("boolean.npz"), "test_fraction = 0");
    assert_eq!(loaded.train().input(1), [0.0, 1.0, 1.0, 0.0]);
}
