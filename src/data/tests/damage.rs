//! No reader panics on a damaged file: it gives finite examples or an input error.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::data::formats::npy::Array;

/// Each edit replaces, inserts or deletes a byte, or cuts the file short.
fn edits() -> impl Strategy<Value = Vec<(u8, Index, u8)>> {
    let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\n\t ,;:.\"#-e019\0\xff"[..])];
    prop::collection::vec((0..10_u8, any::<Index>(), byte), 1..6)
}

fn damaged(content: impl AsRef<[u8]>, edits: &[(u8, Index, u8)]) -> Vec<u8> {
    let mut content = content.as_ref().to_vec();
    for &(kind, at, byte) in edits {
        let Some(at) = (!content.is_empty()).then(|| at.index(content.len())) else { break };
        match kind {
            0 => content.truncate(at),
            1 => _ = content.remove(at),
            2 | 3 => content.insert(at, byte),
            _ => content[at] = byte,
        }
    }
    content
}

fn survives(source: &Path, trained: Option<&Loaded>) {
    match try_load_with(&Loader::default(), source, "") {
        Ok(loaded) => {
            assert!(
                loaded
                    .train()
                    .inputs
                    .iter()
                    .chain(&loaded.train().targets)
                    .all(|value| value.is_finite())
            )
        }
        Err(error) => assert!(error.is_bad_input(), "{error}"),
    }
    if let Some(Err(error)) =
        trained.map(|trained| trained.preprocessing().examples(source.to_str().unwrap()))
    {
        assert!(error.is_bad_input(), "{error}");
    }
}

fn file_survives(content: impl AsRef<[u8]>, edits: &[(u8, Index, u8)]) {
    let folder = Folder::new();
    let trained = load(folder.file("whole", &content), "");
    survives(&folder.file("damaged", damaged(content, edits)), Some(&trained));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn converted_tables(edits in edits()) {
        for name in ["kinds.xlsx", "kinds.parquet"] {
            file_survives(std::fs::read(fixture(name)).unwrap(), &edits);
        }
        let header = "@relation r\n@attribute 'a' real\n@attribute b {x,y}\n@data\n";
        file_survives(header.to_owned() + "1,x\n2,'y'\n{0 3,1 y}\n4,x\n5,y\n", &edits);
    }

    #[test]
    fn tables(edits in edits(), rows in 5..14_usize) {
        file_survives(sample_table(0..rows), &edits);
        file_survives(gzipped(sample_table(0..rows)), &edits);
        file_survives("1;2,5;0\n2;0,5;1\n5;1;0\n7;3;1\n", &edits);
    }

    #[test]
    fn numbers_are_read_as_the_standard_library_reads_them(
        text in r"-?[0-9]{1,9}(\.[0-9]{1,9})?(e-?[0-9])?"
    ) {
        let expected = Cell::Number(text.parse().unwrap());
        prop_assert_eq!(Cell::read(&text, Some(DecimalMark::Point)), expected);
        prop_assert_eq!(Cell::read(&text.replace('.', ","), Some(DecimalMark::Comma)), expected);
    }

    #[test]
    fn libsvm(edits in edits()) {
        file_survives("+1 1:0.5 3:2\n-1 2:1e3\n+1 qid:4 1:-1 2:7 # note\n-1 3:1\n", &edits);
    }

    #[test]
    fn npz(
        edits in edits(),
        name in prop::sample::select(&["plain.npz", "compressed.npz", "images.npz"][..]),
    ) {
        file_survives(std::fs::read(fixture(name)).unwrap(), &edits);
    }

    /// Inside an archive, the checksum would stop most damage before the array's reader saw it.
    #[test]
    fn npy(edits in edits()) {
        let archive = std::fs::read(fixture("plain.npz")).unwrap();
        let array =
            &archive[archive.iter().position(|&byte| byte == 0x93).unwrap()..][..128 + 8 * 3 * 8];
        prop_assert!(Array::read(array, 0, String::new()).is_ok());
        survives(
            &Folder::new().file("x.npy", damaged(array, &edits)),
            Some(&load(fixture("plain.npz"), "")),
        );
    }

    #[test]
    fn idx_folders(edits in edits(), victim in 0..4_usize) {
        let folder = Folder::new();
        for (index, (name, content)) in idx_files().into_iter().enumerate() {
            folder.file(name, if index == victim { damaged(content, &edits) } else { content });
        }
        survives(folder.path(), None);
    }

    #[test]
    fn cifar_folders(edits in edits()) {
        let binary = Folder::new();
        let pickled = Folder::new();
        binary.file("train.bin", damaged([7; 3074], &edits));
        binary.file("test.bin", [8; 3074]);
        survives(binary.path(), None);
        let head = b"\x80\x02}(U\x0bfine_labels](K\x07eU\x04datacnumpy\nndarray\nT\x00\x0c\x00\x00";
        let tail = b"u.";
        pickled.file("train", [&damaged(head, &edits)[..], &[1; 3072], tail].concat());
        pickled.file("test", [&head[..], &[2; 3072], tail].concat());
        survives(pickled.path(), None);
    }
}
