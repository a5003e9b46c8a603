//! Rows that repeat.

use rand::RngExt;
use rand_distr::{Distribution, StandardNormal};

use super::*;
use crate::base::random::{Rng, Stream};

pub(super) const WHOLE: &str = "test_fraction = 0\nscale = false\n";

pub(super) fn rng(seed: u64) -> Rng {
    Stream::new(seed, "test").rng()
}

pub(super) fn normals(rng: &mut Rng, count: usize) -> String {
    (0..count)
        .map(|_| format!("{:.4},", Distribution::<f64>::sample(&StandardNormal, rng)))
        .collect()
}

/// Rows of `fixed` columns that stay the same for each of `owners`, and `varying` ones that do not.
fn snapshots(owners: usize, each: usize, fixed: usize, varying: usize) -> String {
    let mut rng = rng(0);
    let mut table = String::new();
    let owners: Vec<String> = (0..owners).map(|_| normals(&mut rng, fixed)).collect();
    for _ in 0..each {
        for (index, owner) in owners.iter().enumerate() {
            table += &format!("{owner}{}{}\n", normals(&mut rng, varying), index % 2);
        }
    }
    table
}

fn repeated(loaded: &Loaded) -> Vec<u32> {
    loaded.facts.independence.repeated.iter().map(|&(place, _)| place).collect()
}

#[test]
fn every_row_that_matches_another_is_marked_and_its_line_is_given() {
    let folder = Folder::new();
    // Only the label tells the fourth row from the first, and f32 cannot tell the last from the
    // second.
    let path = folder
        .file("t.csv", "a,b,label\n1,2,x\n0.1,3,y\n1,2,x\n1,2,y\n\n5,6,x\n0.10000000001,3,y\n");
    let loaded = load(&path, WHOLE);
    assert_eq!((repeated(&loaded), &loaded.facts.independence.doubt), (vec![0, 1, 2, 5], &None));
    loaded.assert_note("4 rows repeat (line 2 = line 4, line 3 = line 8)");
    assert!(repeated(&load(&path, &format!("{WHOLE}duplicates = 'chance'"))).is_empty());
    // A row that is not drawn still makes its copy a repeat.
    for seed in 0..10 {
        let one = load(&path, &format!("{WHOLE}train_size = 1\nseed = {seed}"));
        let is_unique = one.train().input(0)[0] == 5.0
            || (one.train().input(0)[0], one.train().targets[0]) == (1.0, 1.0);
        assert_eq!(repeated(&one).is_empty(), is_unique);
    }
}

#[test]
fn rows_that_agree_in_fine_columns_match_whatever_else_differs() {
    let folder = Folder::new();
    // The last is too large to be searched whole.
    for (owners, each, fixed, varying) in [
        (100, 24, 20, 1),
        (100, 24, 3, 3),
        (15, 100, 12, 1),
        (300, 10, 2, 30),
        (30, 80, 4, 10),
        (20_000, 3, 6, 30),
    ] {
        let loaded = load(folder.file("t.csv", snapshots(owners, each, fixed, varying)), WHOLE);
        let share = repeated(&loaded).len() as f64 / (owners * each) as f64;
        assert!(share > 0.9, "{owners} x {each}, {fixed} of {} columns: {share}", fixed + varying);
    }
}

#[test]
fn independent_measurements_seldom_match() {
    let folder = Folder::new();
    let mut rng = rng(2);
    let mut row = |_| {
        (0..9).map(|_| format!("{},", rng.random_range(0..60))).collect::<String>()
            + &normals(&mut rng, 3)
    };
    let table: String = (0..5000).map(|index| format!("{}{}\n", row(index), index % 2)).collect();
    assert!(repeated(&load(folder.file("t.csv", table), WHOLE)).len() <= 4);
}

#[test]
fn a_test_file_s_copies_are_marked_on_both_sides_at_any_precision() {
    let folder = Folder::new();
    let mut rng = rng(3);
    let rows: Vec<[f64; 8]> = (0..120).map(|_| std::array::from_fn(|_| rng.random())).collect();
    let table = |rows: &[[f64; 8]], cell: fn(f64) -> String| -> String {
        rows.iter()
            .map(|row| row.map(cell).join(",") + if row[0] < 0.5 { ",0\n" } else { ",1\n" })
            .collect()
    };
    let path = folder.file("t.csv", table(&rows[..100], |cell| cell.to_string()));
    for cell in [
        |cell: f64| format!("{cell:.14e}"),
        |cell: f64| format!("{cell:.6e}"),
        |cell: f64| format!("{cell:.3}"),
    ] {
        folder.file("test.csv", table(&rows[95..], cell));
        let loaded = load(&path, "test = 'test.csv'\nscale = false");
        assert_eq!(repeated(&loaded), [95, 96, 97, 98, 99]);
        assert_eq!(*loaded.facts.independence.test_repeated, [0, 1, 2, 3, 4]);
    }
}

#[test]
fn different_ids_tell_rows_apart_unless_they_only_count_them() {
    let folder = Folder::new();
    let count = |name: &str, id: fn(usize) -> String| {
        let rows = (0..40).map(|row| format!("{},{},{}\n", id(row), row % 2, row / 2 % 2));
        repeated(&load(
            folder.file("t.csv", format!("{name},x,label\n") + &rows.collect::<String>()),
            WHOLE,
        ))
        .len()
    };
    assert_eq!(count("account_id", |row| (row * 7919 % 10_007).to_string()), 0);
    assert_eq!(count("account_id", |row| format!("A{:04}", 1000 + row * 7 % 40)), 40);
    assert_eq!(count("", |row| (row * 7919 % 10_007).to_string()), 40);
}

#[test]
fn dropping_is_certified_only_for_rows_that_repeat_equally_often() {
    let folder = Folder::new();
    let dropped =
        load(folder.file("t.csv", sample_table((0..200).chain(0..30))), "duplicates = 'drop'");
    dropped
        .assert_same_examples(&load(folder.file("clean.csv", sample_table(0..200)), ""), "dropped");
    assert_eq!(dropped.facts.independence, Independence::default());
    assert_eq!(dropped.facts.left_out, ["30 rows dropped as copies"]);
    let path = folder.file("t.csv", sample_table((0..200).chain([7; 100])));
    assert!(load(&path, "duplicates = 'drop'").facts.independence.doubt.is_some());
    assert_eq!(load(&path, "").facts.independence.doubt, None);
}

#[test]
fn a_profile_of_coarse_columns_matches_if_it_is_isolated() {
    let folder = Folder::new();
    let mut rng = rng(5);
    // Related answers repeat often, but by degrees.
    let mut answers = |shared: f64| -> String {
        let mood = shared * rng.random::<f64>();
        (0..14)
            .map(|_| format!("{},", (5.0 * (mood + (1.0 - shared) * rng.random::<f64>())) as u8))
            .collect()
    };
    let owners: Vec<String> = (0..60).map(|_| answers(0.0)).collect();
    let related: Vec<String> = (0..1800).map(|_| answers(0.8)).collect();
    let count = |answers: &[String]| {
        let rows = answers
            .iter()
            .cycle()
            .zip(0..1800)
            .map(|(answers, row)| format!("{answers}{}.5,{}\n", row * 7 % 1801, row % 2));
        repeated(&load(folder.file("t.csv", rows.collect::<String>()), WHOLE)).len()
    };
    assert_eq!((count(&owners), count(&related)), (1800, 0));
}

#[test]
fn a_few_columns_from_a_list_match_only_if_they_settle_the_label() {
    let folder = Folder::new();
    let mut rng = rng(7);
    let mut rates = || (0..8).map(|_| format!("{},", rng.random_range(0..12))).collect::<String>();
    let months: Vec<String> = (0..40).map(|_| rates()).collect();
    let mut count = |label: fn(usize) -> usize| {
        let row =
            |row: usize| format!("{}{}{}\n", months[row % 40], normals(&mut rng, 10), label(row));
        repeated(&load(folder.file("t.csv", (0..1600).map(row).collect::<String>()), WHOLE)).len()
    };
    assert!(count(|row| row / 40 % 2) < 16);
    assert_eq!(count(|row| row % 40 % 2), 1600);
}

#[test]
fn a_dropped_copy_does_not_make_its_class_foreseen() {
    let mut rng = rng(10);
    let rows: String =
        (0..60).map(|row| format!("{}{}\n", normals(&mut rng, 1), ["a", "b"][row % 2])).collect();
    let file = |copies| format!("x,label\n{}", format!("{rows}0.5,rare\n").repeat(copies));
    let unforeseen = |copies| {
        let loaded =
            load(Folder::new().file("t.csv", file(copies)), &format!("{WHOLE}duplicates = 'drop'"));
        loaded.facts.independence.unforeseen_classes
    };
    assert!(unforeseen(1) > 0 && unforeseen(2) == unforeseen(1));
}

#[test]
fn copies_of_a_wide_row_match_under_fresh_ids() {
    let mut rng = rng(7);
    let mut answers = || String::from_iter((0..30).map(|_| format!("{},", rng.random_range(1..6))));
    let originals: Vec<String> = (0..210).map(|_| answers()).collect();
    let mut table =
        String::from_iter((0..30).map(|item| format!("q{item},"))) + "respondent_id,label\n";
    for row in 0..400_usize {
        let original = if row < 200 { row } else { 200 + row % 10 };
        table += &format!("{}{},{}\n", originals[original], row * 7919 % 100_003, row / 200);
    }
    let loaded = load(Folder::new().file("t.csv", table), WHOLE);
    assert_eq!(repeated(&loaded), Vec::from_iter(200..400));
}
