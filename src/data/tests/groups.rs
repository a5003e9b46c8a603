//! Rows that share an ID, or an owner that has none.

use std::collections::HashSet;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::repeats::{WHOLE, normals, rng};
use super::*;
use crate::base::random::Rng;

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
