//! Rows that repeat, and rows that share an ID.

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::{Distribution, StandardNormal};

use super::*;
use crate::base::random::{Rng, Stream};

const WHOLE: &str = "test_fraction = 0\nscale = false\n";

fn rng(seed: u64) -> Rng {
    Stream::new(seed, "test").rng()
}

fn normals(rng: &mut Rng, count: usize) -> String {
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

/// A table whose first input is its owner's number, with the ID that `id` gives each owner.
fn visits(name: &str, id: impl Fn(usize) -> String, owners: std::ops::Range<usize>) -> String {
    let mut rng = rng(1);
    let mut table = format!("owner,x,{name},label\n");
    for visit in 0..12 {
        for owner in owners.clone().filter(|owner| visit < 4 + owner % 9) {
            table += &format!("{owner}.5,{}{},{}\n", normals(&mut rng, 1), id(owner), owner % 2);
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
fn a_group_lies_on_one_side_and_one_of_its_rows_is_counted() {
    let folder = Folder::new();
    let path = folder.file("t.csv", visits("patient_id", |owner| format!("P{owner}"), 0..100));
    let owners = |examples: &Examples| {
        Vec::from_iter((0..examples.len()).map(|row| examples.input(row)[0] as usize))
    };
    let mut counted = HashSet::new();
    for seed in 0..5 {
        let loaded = load(&path, &format!("scale = false\nseed = {seed}\ntrain_size = 70"));
        let [train, test] = [loaded.train(), loaded.test()].map(owners);
        assert_eq!((train.len(), test.len()), (70, 20));
        assert_eq!(train.iter().chain(&test).collect::<HashSet<_>>().len(), 90);
        let groups = loaded.data.groups.as_ref().unwrap();
        let rows = owners(&groups.rows.examples);
        for (&owner, members) in train.iter().zip(groups.members.iter()) {
            assert_eq!(
                Vec::from_iter(members.iter().map(|&row| rows[row as usize])),
                vec![owner; 4 + owner % 9]
            );
        }
        counted.extend((0..70).map(|row| loaded.train().input(row)[1].to_bits()));
    }
    assert!(counted.len() > 200, "the counted row is drawn afresh: {}", counted.len());
}

#[test]
fn an_id_is_known_by_its_name_or_by_its_values() {
    let folder = Folder::new();
    type Id = fn(usize) -> String;
    let number: Id = |owner| (owner * 37 % 101).to_string();
    let kinds: [(&str, Id, &str); 12] = [
        ("patient_id_x", number, ""),
        ("idCliente", number, ""),
        ("Customer #", number, ""),
        (
            "contact",
            |owner| format!("{}@example.org", "abcdefghij".repeat(10).split_at(owner).0),
            "",
        ),
        ("Full name", |owner| "ab".repeat(owner + 1), ""),
        ("PatientID", number, ""),
        ("patient no", number, ""),
        ("Subject", number, ""),
        ("patient_id", number, "ignore = ['patient_id']"),
        ("who", |owner| format!("P{owner:03}"), ""),
        ("ward", number, "group = 'Ward'"),
        ("ward", number, "group = 'ward'\nignore = ['ward']"),
    ];
    for (name, id, section) in kinds {
        let facts = load(folder.file("t.csv", visits(name, id, 0..100)), section).facts;
        assert_eq!(
            (facts.independence.group, facts.test_size, facts.shape.len()),
            (Some(format!("`{name}`")), 20, 2)
        );
    }
    let path = folder.file("t.csv", visits("patient_id", number, 0..100));
    for section in ["group = false", "columns = { patient_id = 'number' }"] {
        assert_eq!(load(&path, section).facts.independence.group, None);
    }
    assert_refused(&path, "group = 'patient'", &["data.group", "`patient_id`"]);
    assert_refused(
        folder.file("t.csv", visits("shop_id", |owner| (owner % 3).to_string(), 0..50)),
        "",
        &["3 values"],
    );

    let mut rng = rng(4);
    let blocks: String = (0..600)
        .map(|row| format!("{},{}{}\n", 500 + row / 10, normals(&mut rng, 2), row % 2))
        .collect();
    assert_eq!(load(folder.file("t.csv", blocks), "").facts.test_size, 12);
}

#[test]
fn groups_that_are_in_doubt_leave_nothing_certified() {
    let folder = Folder::new();
    let two = visits("patient_id,doctor_id", |owner| format!("{owner},{}", owner % 10), 0..100);
    let path = folder.file("t.csv", two);
    assert!(
        load(&path, "").facts.independence.doubt.unwrap().contains("`patient_id`, `doctor_id`")
    );
    assert_eq!(load(&path, "group = 'doctor_id'").facts.independence.doubt, None);
    let gaps = visits(
        "patient_id",
        |owner| if owner == 7 { String::new() } else { owner.to_string() },
        0..100,
    );
    assert!(
        load(folder.file("t.csv", gaps), "")
            .facts
            .independence
            .doubt
            .unwrap()
            .contains("missing in 11 rows")
    );
}

#[test]
fn a_test_file_s_groups_are_mistakes_if_they_were_trained_on() {
    let folder = Folder::new();
    let once = |owners: std::ops::Range<usize>, x: usize| -> String {
        ["subject,x,label\n".to_owned()]
            .into_iter()
            .chain(owners.map(|owner| format!("{owner},{x}{owner}.5,{}\n", owner % 2)))
            .collect()
    };
    folder.file("later.csv", once(90..120, 2));
    assert_eq!(
        load(folder.file("t.csv", once(0..100, 1)), "test = 'later.csv'")
            .facts
            .independence
            .test_repeated
            .len(),
        10
    );
    folder.file("test.csv", visits("patient_id", |owner| owner.to_string(), 90..120));
    let loaded = load(
        folder.file("t.csv", visits("patient_id", |owner| owner.to_string(), 0..100)),
        "test = 'test.csv'",
    );
    assert_eq!((loaded.facts.test_size, loaded.facts.independence.test_repeated.len()), (30, 10));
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
fn owners_are_noticed_behind_gaps_counters_and_any_name() {
    let folder = Folder::new();
    let found = |table: String, section: &str| {
        load(folder.file("t.csv", table), section).facts.independence
    };
    let mut rng = rng(6);
    let mut table = |name: &str, id: &dyn Fn(usize, usize) -> String| {
        let rows = (0..1200).map(|row| {
            format!(
                "{},{}{}\n",
                id(row / 20, row % 20),
                normals(&mut rng, 2),
                row / 20 * 7 % 11 % 2
            )
        });
        format!("{name},a,b,label\n") + &rows.collect::<String>()
    };
    let merged = table("Subject", &|owner, visit| {
        if visit == 0 { owner.to_string() } else { String::new() }
    });
    assert!(found(merged, "").doubt.unwrap().contains("missing in 1140 rows"));
    assert!(
        found(table("sample_id", &|owner, visit| format!("P{owner}_visit{visit}")), "")
            .group
            .is_some()
    );
    let guests =
        table("customer_id", &|owner, visit| (visit % 2 * (20 * owner + visit)).to_string());
    assert!(found(guests, "").doubt.unwrap().contains("a tenth of the rows"));

    let opaque =
        visits("q7", |owner| (owner * 37 % 101).to_string(), 0..100).replace("owner,", "index,");
    let opaque: String =
        opaque.lines().map(|line| line.split_once(',').unwrap().1.to_owned() + "\n").collect();
    assert!(found(opaque.clone(), "").doubt.unwrap().contains("`q7`"));
    assert_eq!(
        [found(opaque.clone(), "group = false").doubt, found(opaque, "group = 'q7'").doubt],
        [None, None]
    );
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

/// A table of `owners` with 12 rows each, whose three traits hardly change and a tenth of whose
/// labels differ from the owner's. `id` gives the cells under `header`, from an owner and a visit.
fn with_traits(header: &str, owners: usize, id: fn(usize, usize) -> String) -> String {
    let mut rng = rng(5);
    let mut table = format!("{header},a,b,c,label\n");
    for owner in 0..owners {
        let traits: [f64; 3] = rng.random();
        let label = rng.random_bool(0.5);
        for visit in 0..12 {
            let [a, b, c] = traits.map(|value| value + 0.05 * rng.random::<f64>());
            let label = label ^ rng.random_bool(0.1);
            table += &format!("{},{a},{b},{c},{label}\n", id(owner, visit));
        }
    }
    table
}

#[test]
fn an_owner_in_part_of_an_id_or_in_several_columns_is_asked_about() {
    type Id = fn(usize, usize) -> String;
    let cases: [(&str, usize, Id, &str); 6] = [
        ("path", 60, |owner, visit| format!("scans/p{owner}/s{visit}.png"), "a part of `path`"),
        (
            "sample",
            60,
            |owner, visit| format!("s{owner}{}", (97 + visit as u8) as char),
            "`sample`",
        ),
        ("id", 60, |owner, visit| (7000 + 100 * owner + visit).to_string(), "digits of `id`"),
        ("rat", 12, |owner, _| (100 + owner * owner).to_string(), "a value of `rat`"),
        ("cage,tag", 36, |owner, _| format!("{},{}", owner / 6, owner % 6), "`cage` and `tag`"),
        ("id", 60, |owner, visit| format!("F{owner}-{}-{visit}", visit % 3), "a part of `id`"),
    ];
    let folder = Folder::new();
    for (header, owners, id, words) in cases {
        let file = folder.file("t.csv", with_traits(header, owners, id));
        let doubt = load(&file, "").facts.independence.doubt.clone().unwrap_or_default();
        assert!(doubt.contains(words), "{header}: {doubt}");
        assert_eq!(load(&file, "group = false").facts.independence.doubt, None);
    }
    // The same names, dealt to rows that have nothing else in common.
    let dealt = with_traits("path", 60, |owner, visit| {
        format!("scans/p{visit}/s{owner}x{}.png", owner + visit)
    });
    let (header, rows) = dealt.split_once('\n').unwrap();
    let (names, mut rest): (Vec<_>, Vec<_>) =
        rows.lines().filter_map(|row| row.split_once(',')).unzip();
    rest.shuffle(&mut rng(6));
    let rows = names.iter().zip(rest).map(|(name, rest)| format!("{name},{rest}\n"));
    let file = folder.file("t.csv", format!("{header}\n{}", String::from_iter(rows)));
    assert_eq!(load(&file, "").facts.independence.doubt, None);
}

#[test]
fn snapshots_that_drift_are_asked_about_while_they_follow_one_another() {
    let mut rng = rng(8);
    let mut rows = Vec::new();
    for _ in 0..40 {
        let mut state: [f64; 8] = rng.random();
        let label = rng.random_bool(0.5);
        for _ in 0..15 {
            state = state.map(|value| value + rng.random_range(-0.03..0.03));
            rows.push(format!(
                "{}{label}\n",
                String::from_iter(state.map(|value| format!("{value},")))
            ));
        }
    }
    let doubt = |rows: &[String]| {
        let table = format!("a,b,c,d,e,f,g,h,label\n{}", rows.concat());
        load(Folder::new().file("t.csv", table), "").facts.independence.doubt.clone()
    };
    assert!(doubt(&rows).unwrap().contains("near-copies"));
    // With one row of each owner, nothing is left to ask.
    assert_eq!(doubt(&Vec::from_iter(rows.into_iter().step_by(15))), None);
}

#[test]
fn jittered_copies_and_owners_with_no_traits_are_asked_about() {
    let doubt = |header: &str, row: &dyn Fn(usize, &mut Rng) -> String| {
        let mut rng = rng(9);
        let rows = (0..600).map(|index| row(index, &mut rng) + "\n");
        let table = format!("{header},label\n{}", String::from_iter(rows));
        load(Folder::new().file("t.csv", table), "")
            .facts
            .independence
            .doubt
            .clone()
            .unwrap_or_default()
    };
    let label = |owner: usize| rng(owner as u64).random_bool(0.5);
    let jittered = |jitter: f64| {
        move |row: usize, noise: &mut Rng| {
            let original: [f64; 6] = rng(1000 + row as u64 % 97).random();
            let values =
                original.map(|value| format!("{},", value + jitter * noise.random::<f64>()));
            format!("{}{}", values.concat(), label(row % 97))
        }
    };
    assert!(doubt("a,b,c,d,e,f", &jittered(0.02)).contains("near-copies"));
    assert_eq!(doubt("a,b,c,d,e,f", &jittered(20.0)), "");
    let named = |row: usize, rng: &mut Rng| {
        format!("{},{}{}", "x".repeat(1 + row % 12), normals(rng, 1), label(row % 12))
    };
    assert!(doubt("dog,x", &named).contains("a value of `dog`"));
    let counted =
        |row: usize, rng: &mut Rng| format!("{},{}{}", row % 20, normals(rng, 1), label(row / 20));
    assert!(doubt("replicate,x", &counted).contains("one count of `replicate`"));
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

#[test]
fn a_test_file_may_leave_out_the_letter_of_an_id() {
    let folder = Folder::new();
    let train = folder.file("t.csv", visits("patient_id", |owner| format!("P{owner}"), 10..50));
    let test = folder.file("u.csv", visits("patient_id", |owner| owner.to_string(), 40..60));
    let loaded = load(train, &format!("test = {test:?}"));
    assert_eq!(loaded.facts.independence.test_repeated.len(), 10);
}

#[test]
fn a_measurement_that_piles_up_at_zero_is_no_owner() {
    let folder = Folder::new();
    let mut rng = rng(8);
    let row = |row: usize| {
        let (amount, label) = if row.is_multiple_of(4) {
            (row as f64 / 7.0, rng.random_range(0..2))
        } else {
            (0.0, 0)
        };
        format!("{amount},{}{label}\n", normals(&mut rng, 2))
    };
    let table = "amount,a,b,label\n".to_owned() + &(0..1200).map(row).collect::<String>();
    assert_eq!(load(folder.file("t.csv", table), "").facts.independence.doubt, None);
}

#[test]
fn an_owner_spelt_in_several_ways_is_one_group() {
    let folder = Folder::new();
    let mut rng = rng(9);
    let row = |row: usize| {
        let owner = row % 40;
        let spellings = [format!("P{owner}"), format!("p-{owner}"), format!("P{owner:03}")];
        format!("{},{}{}\n", spellings[row % 3], normals(&mut rng, 2), owner % 2)
    };
    let table = "patient_id,a,b,label\n".to_owned() + &(0..1200).map(row).collect::<String>();
    assert!((20..=40).contains(&load(folder.file("t.csv", table), WHOLE).facts.train_size));
}
