//! Subsets, corruption, feature maps and the synthetic distributions.

use std::collections::HashSet;

use super::*;

fn rows(examples: &Examples) -> HashSet<(Vec<u32>, u32)> {
    let bits = |row| examples.input(row).iter().map(|value| value.to_bits()).collect();
    (0..examples.len()).map(|row| (bits(row), examples.targets[row] as u32)).collect()
}

fn sorted(values: &[f32]) -> Vec<f32> {
    let mut values = values.to_vec();
    values.sort_by(f32::total_cmp);
    values
}

fn moments(values: &[f32]) -> (f32, f32) {
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>()
        / values.len() as f64;
    (mean as f32, variance.sqrt() as f32)
}

#[test]
fn the_built_in_set_is_whole_and_independent() {
    let facts = load("fashion-mini", "").facts;
    assert_eq!((facts.train_size, facts.test_size, facts.shape.len()), (12_000, 4_000, 196));
    assert_eq!((facts.independence, facts.input_norm), (Independence::default(), None));
}

#[test]
fn smaller_subsets_lie_within_larger_ones_with_their_corruption() {
    for source in ["fashion-mini", "gaussian-classes"] {
        let subset = |size, seed| {
            let section = format!(
                "train_size = {size}\nseed = {seed}\nlabel_noise = 0.5\ninputs = 'random-pixels'"
            );
            rows(load(source, &(section + "\ntest_size = 1")).train())
        };
        assert!(subset(50, 1).is_subset(&subset(200, 1)));
        assert!(subset(50, 1).is_disjoint(&subset(200, 2)));
    }
    assert_refused("fashion-mini", "train_size = 12001", &["data.train_size", "12000"]);
    assert_refused("pure-noise", "train_size = 1e12", &["limit"]);
}

#[test]
fn a_class_filter_renumbers_what_it_keeps() {
    let all = load("fashion-mini", "");
    let two = load("fashion-mini", "classes = [9, 4]");
    let kept = rows(all.test()).into_iter().filter(|(_, label)| [4, 9].contains(label));
    assert_eq!(
        rows(two.test()),
        kept.map(|(input, label)| (input, u32::from(label == 9))).collect()
    );
    assert_eq!(two.preprocessing().classes, ["4", "9"]);
    assert_refused("fashion-mini", "classes = [4, 11]", &["`11`"]);
}

#[test]
fn label_noise_is_uniform_reported_and_equal_on_the_test_set() {
    let clean = load("fashion-mini", "");
    let noisy = load("fashion-mini", "label_noise = 0.5");
    let changed = |one: &[f32], other: &[f32]| {
        one.iter().zip(other).filter(|(one, other)| one != other).count()
    };
    let in_train = changed(&noisy.train().targets, &clean.train().targets);
    assert!(
        in_train.abs_diff(5_400) < 200
            && changed(&noisy.test().targets, &clean.test().targets).abs_diff(1_800) < 120
    );
    noisy.assert_note(&format!("({in_train} of 12000)"));
    assert_eq!(noisy.data.clean_test_targets.as_ref(), Some(&clean.test().targets));
    let random = load("fashion-mini", "label_noise = 1");
    let mut pairs = [0_usize; 100];
    random
        .train()
        .targets
        .iter()
        .zip(&clean.train().targets)
        .for_each(|(new, old)| pairs[(10.0 * new + old) as usize] += 1);
    assert!(pairs.iter().all(|count| count.abs_diff(120) < 50), "{pairs:?}");
}

#[test]
fn the_three_randomizations_do_what_they_say() {
    let with = |inputs| load("fashion-mini", &format!("train_size = 100\ninputs = '{inputs}'"));
    let plain = with("true");
    let columns = |loaded: &Loaded| -> HashSet<Vec<u32>> {
        let examples = || {
            [loaded.train(), loaded.test()]
                .into_iter()
                .flat_map(|part| (0..50).map(|row| part.input(row)))
        };
        (0..196).map(|pixel| examples().map(|input| input[pixel].to_bits()).collect()).collect()
    };
    for (inputs, one_permutation) in [("shuffled-pixels", true), ("random-pixels", false)] {
        let loaded = with(inputs);
        assert_ne!(loaded.train().input(0), plain.train().input(0));
        assert_eq!(sorted(loaded.train().input(0)), sorted(plain.train().input(0)));
        assert_eq!(columns(&loaded) == columns(&plain), one_permutation);
    }
    let drawn = moments(&with("gaussian").test().inputs);
    let real = moments(&plain.test().inputs);
    assert!(
        (drawn.0 - real.0).abs() < 0.03 && (drawn.1 - real.1).abs() < 0.03,
        "{drawn:?} {real:?}"
    );
}

#[test]
fn gaussian_inputs_ignore_the_training_pixels() {
    let folder = Folder::new();
    let files = idx_files();
    files.iter().for_each(|(name, content)| _ = folder.file(name, content));
    let before = load(folder.path(), "inputs = 'gaussian'");
    folder.file(files[0].0, idx(&[6, 2, 2], 200..224));
    load(folder.path(), "inputs = 'gaussian'").assert_same_examples(&before, "other pixels");
    assert_eq!(before.facts.test_size, 2);
}

#[test]
fn feature_maps_match_their_formulas_and_enforce_their_norms() {
    let with = |features| {
        load(
            "pure-noise",
            &format!(
                "dimension = [2, 32, 30]\ntrain_size = 1\ntest_size = 0\nfeatures = {features}"
            ),
        )
    };
    let plain = with("[]");
    let cropped = with("['crop28']");
    let white = with("['crop28', 'whiten']");
    assert_eq!(cropped.train().inputs[784 + 28 * 3 + 5], plain.train().inputs[960 + 30 * 5 + 6]);
    let (mean, deviation) = moments(&cropped.train().inputs);
    assert!(
        (white.train().inputs[9] - (cropped.train().inputs[9] - mean) / deviation).abs() < 1e-5
    );
    assert_eq!((cropped.facts.input_norm, white.facts.input_norm), (None, Some(1568_f64.sqrt())));
    let unit = with("['unit-norm']");
    assert!(
        (unit.train().inputs.iter().map(|value| value * value).sum::<f32>() - 1.0).abs() < 1e-5
    );
    assert_eq!(unit.facts.input_norm, Some(1.0));
    // A nearly flat image is divided by 1/√4, not by its own deviation.
    let mut flat = [0.0; 4];
    (features::find("whiten").unwrap().build)(Shape::flat(4))(&[0.0, 0.0, 0.0, 0.5], &mut flat);
    assert_eq!(flat, [-0.25, -0.25, -0.25, 0.75]);
    assert_refused("fashion-mini", "features = ['crop28']", &["crop28", "1x14x14"]);
    assert_refused("fashion-mini", "features = ['witen']", &["`whiten`"]);
}

#[test]
fn random_crops_cover_every_window() {
    let section = "dimension = [1, 32, 32]\ntrain_size = 2\ntest_size = 0";
    let plain = load("pure-noise", section);
    let loaded =
        load("pure-noise", &format!("{section}\nfeatures = ['crop28']\nrandom_crop = true"));
    let corner = |choice: u64| {
        let mut window = [0.0; 784];
        loaded.data.train.write(1, || choice.wrapping_mul(0x9e37_79b9_7f4a_7c15), &mut window);
        let corner = plain.train().input(1).iter().position(|&value| value == window[0]).unwrap();
        assert_eq!(window[783], plain.train().input(1)[corner + 27 * 32 + 27]);
        corner
    };
    assert_eq!(
        (0..500).map(corner).collect::<HashSet<_>>(),
        (0..25).map(|at| at / 5 * 32 + at % 5).collect()
    );
}

#[test]
fn the_true_error_of_a_linear_classifier_is_what_a_large_sample_shows() {
    for (source, seed) in [("gaussian-classes", 1), ("linear-teacher", 2), ("pure-noise", 3)] {
        let loaded = load(
            source,
            &format!("dimension = 3\ntest_size = 100000\nlabel_noise = 0.1\nseed = {seed}"),
        );
        for (weights, bias) in [
            ([1.0, -0.5, 2.0], 0.0),
            ([-1.0, 0.3, 0.1], 0.8),
            ([0.0, 1.0, 0.0], -0.4),
            ([0.0; 3], 1.0),
        ] {
            let test = loaded.test();
            let score = |row| {
                test.input(row).iter().zip(weights).map(|(&x, w)| f64::from(x) * w).sum::<f64>()
                    + bias
            };
            let errors = (0..test.len())
                .filter(|&row| f32::from(score(row) > 0.0) != test.targets[row])
                .count();
            let exact = loaded.config.true_error(&weights, bias).unwrap();
            assert!(
                (errors as f64 / 1e5 - exact).abs() < 0.006,
                "{source} {weights:?}: {errors} against {exact}"
            );
        }
    }
    let config = load("gaussian-classes", "dimension = 1\nseparation = 2").config;
    let best =
        config.true_error(&[config.synthetic.unwrap().directions()[0][0].into()], 0.0).unwrap();
    assert!((best - 0.158_655_253_931).abs() < 1e-9);
}

#[test]
fn runs_share_their_inputs_and_the_loader_lets_go_of_them() {
    let loader = Loader::default();
    let with = |section| try_load_with(&loader, "fashion-mini", section).unwrap();
    let one = with("seed = 1");
    let other = with("seed = 2\nlabel_noise = 1");
    let subset = with("train_size = 9");
    assert!(
        Arc::ptr_eq(&one.train().inputs, &other.train().inputs)
            && Arc::ptr_eq(&one.test().inputs, &subset.test().inputs)
    );
    let whole = Arc::downgrade(&one.train().inputs);
    drop((one, other));
    with("train_size = 10");
    assert!(whole.upgrade().is_none());
}

/// A table of 50 rows, whose input is a little less in the rows that are `changed`.
fn counted_table(folder: &Folder, changed: &[u32]) -> PathBuf {
    let value =
        |row: u32| f64::from(row * row % 101) + if changed.contains(&row) { 0.25 } else { 0.5 };
    let rows = (0..50).map(|row| format!("{},{}\n", value(row), row % 2));
    folder.file("t.csv", rows.fold("x,y\n".to_owned(), |text, row| text + &row))
}

#[test]
fn folds_are_disjoint_test_sets() {
    let folder = Folder::new();
    let table = counted_table(&folder, &[]);
    let mut tested = Vec::new();
    for fold in 1..=3 {
        let section = format!("set_aside = 0\ntest_fraction = 0.333\nfold = {fold}");
        let trained = load(&table, &section).data.source_rows.clone();
        tested.extend((0..50).filter(|row| !trained.contains(row)));
    }
    tested.sort_unstable();
    assert_eq!(tested, Vec::from_iter(0..50));
    assert_refused(&table, "fold = 6", &["data.fold"]);
}

#[test]
fn with_no_rows_set_aside_the_test_rows_still_shape_no_input() {
    let folder = Folder::new();
    let section = "set_aside = 0\nbins = 4";
    let plain = load(counted_table(&folder, &[]), section);
    let trained = &plain.data.source_rows;
    let tested = Vec::from_iter((0..50).filter(|row| !trained.contains(row)));
    assert_eq!((trained.len(), plain.facts.statistics), (40, Statistics::Training));
    assert_eq!(load(counted_table(&folder, &tested), section).train().inputs, plain.train().inputs);
    assert_ne!(
        load(counted_table(&folder, &trained[..1]), section).test().inputs,
        plain.test().inputs
    );
}

#[test]
fn bins_climb_between_quantiles() {
    let rows: String = (0..=8).map(|row| format!("{}.5,{}\n", row * row, row % 2)).collect();
    let table = "x,y\n".to_owned() + &rows;
    let section = "set_aside = 0\ntest_fraction = 0.0\nbins = 2\nscale = false";
    let loaded = load(Folder::new().file("t.csv", table), section);
    // The knots are 0.5, 16.5 and 64.5.
    assert_eq!(loaded.train().input(2), [4.5, -0.5, -1.0]);
    assert_eq!(loaded.train().input(7), [49.5, 1.0, 0.375]);
}
