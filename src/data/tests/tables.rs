//! Text tables as people save them, and what is done with their columns.

use rand::RngExt;

use super::*;
use crate::base::random::Stream;

fn each_line(table: &str, change: impl Fn(usize, &str) -> String) -> String {
    table.lines().enumerate().map(|(index, line)| change(index, line) + "\n").collect()
}

fn with_column(table: &str, name: &str, cell: impl Fn(usize) -> String) -> String {
    each_line(table, |index, line| {
        format!("{},{line}", if index == 0 { name.into() } else { cell(index - 1) })
    })
}

#[test]
fn every_saved_form_is_the_same_table() {
    let folder = Folder::new();
    let table = sample_table(0..100);
    let clean = load(folder.file("clean.csv", &table), "label = 'species'");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let european = table.replace(',', ";").replace('.', ",");
    let grouped = |_, line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [weight, income, colour, species]
            if income.starts_with(|first: char| first.is_ascii_digit()) =>
        {
            format!(
                "{weight},\"${},{},{}\",{colour},{species}",
                &income[..1],
                &income[1..4],
                &income[4..]
            )
        }
        _ => line.to_owned(),
    };
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("tabs", table.replace(',', "\t").into()),
        ("bars", table.replace(',', "|").into()),
        ("semicolons", table.replace(',', ";").into()),
        ("decimal commas", european.clone().into()),
        (
            "quoted decimal commas",
            each_line(&european, |_, line| format!("\"{}\"", line.replace(';', "\",\""))).into(),
        ),
        ("separator line", format!("sep=;\n{european}").into()),
        ("byte-order mark", format!("\u{feff}{table}").into()),
        ("UTF-16", utf16(&table.replace(',', "\t"), u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(&table, u16::to_be_bytes)),
        ("CRLF", table.replace('\n', "\r\n").into()),
        ("CR", table.replace('\n', "\r").into()),
        ("no last newline", table.trim_end().into()),
        (
            "quoted",
            each_line(&table, |_, line| format!("\"{}\"", line.replace(',', "\",\""))).into(),
        ),
        ("padded", table.replace(',', " , ").into()),
        (
            "cased header",
            table
                .replacen("weight,income,colour,species", "Weight,INCOME,Colour, Species ", 1)
                .into(),
        ),
        ("blank rows", format!("\n{}", table.replace('\n', "\n\n,,,\n")).into()),
        ("title", format!("Pets, by weight\nExported today\n\n{table}").into()),
        ("padded title", format!("Pets,,,\n,,,\n{table}").into()),
        ("pandas index", with_column(&table, "", |row| row.to_string()).into()),
        (
            "pandas index read back",
            with_column(&table, "Unnamed: 0", |row| (row * 7 % 100).to_string()).into(),
        ),
        (
            "R row names",
            each_line(
                &table,
                |row, line| if row == 0 { line.into() } else { format!("r{row},{line}") },
            )
            .into(),
        ),
        ("trailing delimiter", table.replace('\n', ",\n").into()),
        ("grouped digits", each_line(&table, grouped).into()),
        ("joined files", (sample_table(0..50) + &sample_table(50..100)).into()),
        (
            "odd spellings",
            table
                .replacen("dog", "Dog.", 2)
                .replacen("dark blue", "DARK\u{a0}blue", 3)
                .replacen("cat", "ｃａｔ", 1)
                .into(),
        ),
        ("gzip", gzipped(&table)),
    ];
    for (form, content) in forms {
        let loaded =
            try_load_with(&Loader::default(), folder.file(form, content), "label = 'species'");
        let loaded = loaded.unwrap_or_else(|error| panic!("{form}: {error}"));
        loaded.assert_same_examples(&clean, form);
        assert_eq!(loaded.facts.fingerprint, clean.facts.fingerprint, "{form}");
        load(folder.path().join(form), "").assert_same_examples(&clean, form);
    }
    load(folder.file("bare", table.split_once('\n').unwrap().1), "")
        .assert_same_examples(&clean, "no header");
}

#[test]
fn declared_columns_give_known_inputs_and_set_nothing_aside() {
    let path = Folder::new();
    let path = path.file("t.csv", "age,colour,y\n0,red,b\n75,blue,a\n300,pink,b\n,red,a\n");
    let loaded = load(
        path,
        "test_fraction = 0\nclasses = ['b', 'a']\ncolumns = { Age = [0, 100], colour = ['red', \
         'blue'] }",
    );
    assert_eq!(
        *loaded.train().inputs,
        [-1.0, 0.0, 1.0, 0.5, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0]
    );
    assert_eq!(loaded.train().targets, [1.0, 0.0, 1.0, 0.0]);
    assert!(loaded.data.test.is_none() && loaded.facts.independence == Independence::default());
    loaded.assert_note("`age` has 1 missing");
}

#[test]
fn only_rows_set_aside_shape_the_preprocessing() {
    let folder = Folder::new();
    let table = sample_table(0..60);
    let original = load(folder.file("t.csv", &table), "");
    let mut shaping = 0;
    for row in 0..60 {
        let odd = |index, line: &str| {
            if index == row + 1 {
                format!("1e9,,purple,{}", sample_row(row)[3])
            } else {
                line.into()
            }
        };
        let changed = load(folder.file("t.csv", each_line(&table, odd)), "");
        assert_ne!(changed.facts.fingerprint, original.facts.fingerprint);
        if changed.data.preprocessing != original.data.preprocessing {
            shaping += 1;
            continue;
        }
        let differing = |one: &Examples, other: &Examples| {
            (0..one.len()).filter(|&at| one.input(at) != other.input(at)).count()
        };
        assert_eq!(
            differing(changed.train(), original.train())
                + differing(changed.test(), original.test()),
            1
        );
    }
    assert_eq!(shaping, 60 - original.facts.train_size - original.facts.test_size);
    original.assert_note(&format!("set aside {shaping} rows"));
}

#[test]
fn wild_scales_come_out_near_unit_size() {
    let folder = Folder::new();
    let table = with_column(&sample_table(0..2000), "time", |row| {
        (1.7e9 + (row * row % 101) as f64 / 100.0).to_string()
    });
    let loaded = load(folder.file("t.csv", table), "");
    for column in 0..3 {
        let squares =
            (0..loaded.train().len()).map(|row| loaded.train().input(row)[column].powi(2));
        let mean_square = squares.sum::<f32>() / loaded.train().len() as f32;
        assert!((0.7..1.4).contains(&mean_square), "column {column}: {mean_square}");
    }
}

#[test]
fn a_class_seen_only_in_counted_rows_is_noticed() {
    let folder = Folder::new();
    let table = sample_table(0..50) + "1,2,red,axolotl\n";
    let path = folder.file("t.csv", table);
    let facts: Vec<_> = (0..30).map(|seed| load(&path, &format!("seed = {seed}"))).collect();
    for loaded in &facts {
        assert_eq!(
            loaded.facts.independence.unforeseen_classes == 1,
            loaded.train().targets.contains(&0.0)
        );
        assert_eq!(
            loaded.facts.independence.test_doubt.is_some(),
            loaded.test().targets.contains(&0.0)
        );
    }
    let seed =
        facts.iter().position(|loaded| loaded.facts.independence.unforeseen_classes == 1).unwrap();
    let declared = load(&path, &format!("seed = {seed}\nclasses = ['axolotl', 'cat', 'dog']"));
    assert_eq!(declared.facts.independence.unforeseen_classes, 0);
}

#[test]
fn ids_are_never_used_silently() {
    let folder = Folder::new();
    let table = sample_table(0..100);
    let clean = load(folder.file("clean.csv", &table), "");
    type Cells = fn(usize) -> String;
    let ids: [(&str, Cells); 5] = [
        ("PassengerId", |row| (row * 3).to_string()),
        ("user_id", |row| (row * row).to_string()),
        ("order", |row| (1000 + row * 37 % 100).to_string()),
        ("ticket", |row| (row * 1000).to_string()),
        ("name", |row| format!("pet {row}")),
    ];
    for (name, cell) in ids {
        let loaded = load(folder.file("t.csv", with_column(&table, name, cell)), "");
        loaded.assert_same_examples(&clean, name);
        loaded.assert_note(&format!("ignored `{name}`"));
    }
    for seed in 0..100 {
        let drawn =
            |row| Stream::new(seed, "heights").at(0, row as u64).random_range(50..200).to_string();
        let loaded = load(folder.file("t.csv", with_column(&table, "height", drawn)), "");
        assert_eq!(
            loaded.facts.shape.len(),
            clean.facts.shape.len() + 1,
            "independent draws are no ID"
        );
    }
    let path =
        folder.file("t.csv", with_column(&table, "volume", |row| (row * row * row).to_string()));
    load(&path, "").assert_note("`volume` is used");
    load(&path, "ignore = ['Volume']").assert_same_examples(&clean, "ignored by name");
    let path = folder.file("t.csv", with_column(&table, "id", |row| row.to_string()));
    assert_eq!(
        load(path, "columns = { id = 'number' }").facts.shape.len(),
        clean.facts.shape.len() + 1
    );
}

#[test]
fn regression_targets_are_scaled_and_can_be_undone() {
    let folder = Folder::new();
    let path = folder.file("t.csv", sample_table(0..200));
    let loaded = load(&path, "label = 'income'");
    assert_eq!((loaded.facts.task, loaded.facts.target_norm), (Task::Regress, None));
    for &target in &loaded.train().targets {
        let income = loaded.preprocessing().target(target);
        assert!(
            target.abs() < 4.0
                && (0..200)
                    .any(|row| (sample_row(row)[1].parse::<f64>().unwrap() - income).abs() < 0.5)
        );
    }
    let bounded = load(&path, "label = 'income'\ncolumns = { income = [0, 1.5e6] }");
    assert_eq!(bounded.facts.target_norm, Some(1.0));
    assert_eq!(bounded.train().targets.iter().copied().fold(0.0, f32::max), 1.0);
}

#[test]
fn test_files_and_new_rows_are_matched_by_name() {
    let folder = Folder::new();
    let reorder = |columns: &'static [usize]| {
        each_line(&sample_table(100..110), move |_, line| {
            columns.iter().map(|&at| line.split(',').nth(at).unwrap()).collect::<Vec<_>>().join(";")
        })
    };
    folder.file("test.csv", reorder(&[3, 2, 0, 1]));
    let loaded = load(folder.file("t.csv", sample_table(0..100)), "test = 'test.csv'");
    assert_eq!((loaded.facts.train_size, loaded.facts.test_size), (80, 10));
    let bare = |table: String| table.split_once('\n').unwrap().1.to_owned();
    for new in [
        sample_table(100..110),
        reorder(&[2, 1, 0]),
        bare(reorder(&[0, 1, 2])),
        bare(sample_table(100..110)),
    ] {
        let examples = loaded
            .preprocessing()
            .examples(folder.file("new.csv", &new).to_str().unwrap())
            .unwrap();
        assert_eq!(examples.0.inputs, loaded.test().inputs, "{new}");
    }
    let lacking =
        loaded.preprocessing().examples(folder.file("new.csv", reorder(&[0, 2])).to_str().unwrap());
    assert!(lacking.unwrap_err().to_string().contains("no column `income`"));
}

#[test]
fn case_is_kept_in_short_codes_and_declared_categories() {
    let folder = Folder::new();
    let classes = |one, other, section| {
        let table =
            sample_table(0..40).replace("cat", one).replace("dog", other) + "1,2,red,zebra\n";
        load(folder.file("t.csv", table), section).preprocessing().classes.len()
    };
    assert_eq!((classes("Aa", "aa", ""), classes("AaBb", "aabb", "")), (3, 2));
    assert_eq!(classes("AaBb", "aabb", "columns = { species = 'category' }"), 3);
}

#[test]
fn numbers_may_be_spelt_as_spreadsheets_do() {
    for text in [
        "-1234.5",
        "(1,234.5)",
        "1 234,5-",
        "−1.234,50 €",
        "-$1'234.5",
        "-１２３４.５",
        " -1.2345e3 ",
    ] {
        assert_eq!(Cell::read(text, None), Cell::Number(-1234.5), "{text}");
    }
    for text in ["1,2,3", "2020-01-02", "1.2.3", "12 34", "(1", "4+"] {
        assert_eq!(Cell::read(text, Some(DecimalMark::Point)), Cell::Text, "{text}");
    }
}

#[test]
fn labels_may_be_signs_and_may_be_missing() {
    let folder = Folder::new();
    let table =
        sample_table(0..40).replace("cat", "+").replace("dog", "-") + "1,2,red,\n3,4,red, \n";
    let loaded = load(folder.file("t.csv", table), "");
    assert_eq!(loaded.preprocessing().classes, ["+", "-"]);
    assert_eq!(loaded.facts.left_out, ["2 rows with no label"]);
    let numbers = sample_table(0..40).replace("cat", "0").replace("dog", "1") + "3,4,red,NA\n";
    assert_eq!(load(folder.file("t.csv", numbers), "").facts.left_out, ["1 row with no label"]);
}

#[test]
fn a_word_for_missing_among_text_labels_is_asked_about_and_may_be_a_class() {
    let folder = Folder::new();
    let path = folder.file(
        "t.csv",
        sample_table(0..60).replace("cat", "NA").replace("red", "null") + "1,2,green,emu\n",
    );
    for section in ["", "task = 'classify'", "columns = { species = 'category' }"] {
        assert_refused(
            &path,
            section,
            &["line ", "`NA`", r#"["dog", "emu", "NA"]"#, r#"["dog", "emu"]"#],
        );
    }
    let called_na = (0..60).filter(|&row| sample_row(row)[3] == "cat").count();
    for section in
        ["classes = ['NA', 'dog', 'emu']", "columns = { species = ['NA', 'dog', 'emu'] }"]
    {
        let loaded = load(&path, &format!("{section}\ntest_fraction = 0\nset_aside = 10"));
        assert_eq!(
            (loaded.preprocessing().classes, loaded.facts.train_size),
            (["NA", "dog", "emu"].map(String::from).into(), 51)
        );
    }
    assert_eq!(
        load(&path, "classes = ['dog', 'emu']").facts.left_out,
        [format!("{called_na} rows with no label")]
    );
    let colours = load(&path, "classes = ['NA', 'dog']\ncolumns = { colour = ['null'] }");
    let new = folder.file("new.csv", "weight,income,colour\n1,2,null\n1,2,\n");
    let new = colours.preprocessing().examples(new.to_str().unwrap()).unwrap().0;
    assert_eq!((new.input(0)[2], new.input(1)[2]), (1.0, 0.0));
}

#[test]
fn a_test_file_s_labels_are_the_training_file_s_or_are_refused() {
    let folder = Folder::new();
    let path =
        folder.file("t.csv", sample_table(0..60).replace("cat", ">50K").replace("dog", "<=50K"));
    folder.file("test.csv", sample_table(60..80).replace("cat", ">50K.").replace("dog", "<=50K."));
    assert_eq!(load(&path, "test = 'test.csv'").preprocessing().classes, ["<=50K", ">50K"]);
    folder.file("test.csv", sample_table(60..80));
    assert_refused(&path, "test = 'test.csv'", &["`>50K`", "`cat`"]);
}

#[test]
fn numbers_with_one_unit_are_numbers() {
    let folder = Folder::new();
    let table = |cell: fn(usize) -> String| with_column(&sample_table(0..100), "size", cell);
    let clean = load(folder.file("clean.csv", table(|row| format!("{}.5", row * 7 % 31))), "");
    type Cells = fn(usize) -> String;
    let forms: [Cells; 4] = [
        |row| format!("{}.5 kg", row * 7 % 31),
        |row| format!("{}.5°C", row * 7 % 31),
        |row| format!("USD {}.50", row * 7 % 31),
        |row| format!("{}.5 {}", row * 7 % 31, ["year", "Years"][row % 2]),
    ];
    for form in forms {
        let path = folder.file("t.csv", table(form));
        let loaded = load(&path, "");
        loaded.assert_same_examples(&clean, &form(1));
        let again = |loaded: &Loaded, path: &Path| {
            loaded.preprocessing().examples(path.to_str().unwrap()).unwrap().0
        };
        assert_eq!(
            again(&loaded, &path).inputs,
            again(&clean, &folder.path().join("clean.csv")).inputs
        );
    }
    let mixed = table(|row| format!("{row} {}", ["kg", "lb"][row % 2]));
    assert_refused(folder.file("t.csv", mixed), "", &["`size`", "`kg`", "`lb`"]);
    load(folder.file("t.csv", table(|row| ["1st", "2nd", "3rd"][row % 3].into())), "")
        .assert_note("3 one-hot");
}

#[test]
fn no_counted_row_decides_what_a_column_holds() {
    let folder = Folder::new();
    let table = |odd: usize| {
        let ticket = |row| (if row == odd { 5 } else { 1000 * row }).to_string();
        let remark = |row| if row == odd { "late".into() } else { String::new() };
        with_column(&with_column(&sample_table(0..60), "ticket", ticket), "remark", remark)
    };
    let original = load(folder.file("t.csv", table(usize::MAX)), "");
    original.assert_note("ignored `ticket`");
    let shapes = |odd: &usize| {
        load(folder.file("t.csv", table(*odd)), "").data.preprocessing
            != original.data.preprocessing
    };
    assert_eq!(
        (0..60).filter(shapes).count(),
        60 - original.facts.train_size - original.facts.test_size
    );
}

#[test]
fn json_and_endless_rows_are_refused_by_name() {
    let folder = Folder::new();
    for json in [
        "{\"a\": 1, \"y\": \"no\"}\n{\"a\": 2, \"y\": \"yes\"}\n",
        "[\n  {\"a\": 1}\n]",
        "[1, 2]\n[3, 4]\n",
    ] {
        assert_refused(folder.file("t", json), "", &["JSON"]);
    }
    let endless =
        [gzipped(sample_table(0..2000)), gzipped(vec![b','; 1 << 24]).repeat(60)].concat();
    assert_refused(folder.file("t.gz", endless), "", &["line 2002", "limit"]);
}

#[test]
fn what_is_ambiguous_names_its_line_column_and_setting() {
    let folder = Folder::new();
    let table = sample_table(0..20);
    let file = |content: &[u8]| folder.file("t.csv", content);
    let open = file(b"size\ty\n1,234\ta\n2,500\tb\n");
    assert_refused(&open, "", &["line 2", "`size`", "1,234", "data.decimal"]);
    let settled =
        |mark| load(&open, &format!("decimal = '{mark}'\nscale = false\ntest_fraction = 0"));
    assert_eq!(
        (settled(',').train().input(0), settled('.').train().input(0)),
        (&[1.234][..], &[1234.0][..])
    );
    assert_refused(
        file((table.clone() + "heavy,1,red,cat\n").as_bytes()),
        "",
        &["line 22", "`weight`", "data.columns"],
    );
    assert_refused(
        file((table.clone() + "inf,1,red,cat\n").as_bytes()),
        "",
        &["line 22", "`weight`", "inf"],
    );
    assert_refused(file((table.clone() + "1,2\n").as_bytes()), "", &["line 22", "2 cells"]);
    assert_refused(
        file(&[table.as_bytes(), b"1,2,caf\xe9,cat\n"].concat()),
        "",
        &["line 22", "UTF-8"],
    );
    assert_refused(file(table.as_bytes()), "label = 'spesies'", &["data.label", "`species`"]);
    assert_refused(file(b"class,target,x\n1,2,3\n"), "", &["`class`", "`target`", "data.label"]);
    assert_refused(file(b"a,b\n"), "", &["no rows"]);
    assert_refused(file(b""), "", &["empty"]);
}

#[test]
fn an_address_that_reads_as_a_number_shows_no_decimal_mark() {
    let rows = (0..200).map(|row| {
        format!("10.{}.{}.200,{}.305,{}\n", row % 130, row * 7 % 250, row * 3 % 7, row % 2)
    });
    let folder = Folder::new();
    assert_eq!(
        load(folder.file("t.csv", "ip,x,y\n".to_owned() + &rows.collect::<String>()), "")
            .facts
            .shape
            .len(),
        1
    );
}

#[test]
fn one_row_cannot_change_how_the_others_are_read() {
    let folder = Folder::new();
    let amounts =
        String::from_iter((0..40).map(|row| format!("{row};1,{};{}\n", 200 + row, row % 2)));
    let file = folder.file("amounts.csv", format!("a;b;label\n{amounts}9.5;7;0\n"));
    assert_refused(file, "", &["data.decimal"]);

    // Half of the rows share one text, so those set aside do not show an ID.
    let place =
        |row: usize| if row.is_multiple_of(2) { "home".into() } else { format!("road {row}") };
    let rows = (0..210_000).map(|row| format!("{},{},{}\n", row % 7, place(row), row % 3));
    let file = folder.file("places.csv", format!("a,place,label\n{}", String::from_iter(rows)));
    assert_refused(file, "", &["`place` has too many different texts", "data.ignore"]);
}
