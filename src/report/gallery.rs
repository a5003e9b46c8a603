//! The images that a run picked, by class.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Exhibit;
use super::plotting::some_of;
use super::study::{NamedSetting, Study};
use crate::figure::labelled_picture;
use crate::store::{GALLERY_CLASSES, GALLERY_COLUMNS, RunFolder, size_of_gallery};

const MOST_GALLERIES: usize = 6;

pub fn all(study: &Study) -> Vec<Exhibit> {
    let picks = |setting: &&NamedSetting| !setting.value("pick.rounds").is_null();
    let picking = study.settings.iter().filter(picks).collect();
    let (settings, left_out) = some_of(picking, MOST_GALLERIES, "settings");
    settings
        .iter()
        .zip(1..)
        .filter_map(|(setting, number)| gallery(study, setting, number, &left_out))
        .collect()
}

/// That of the setting's first finished run, if it has one.
fn gallery(
    study: &Study,
    setting: &NamedSetting,
    number: usize,
    left_out: &str,
) -> Option<Exhibit> {
    let run = setting.repeats.finished().next()?;
    let folder = RunFolder::new(study.folder.join(&run.name));
    let record = folder.record().ok()??;
    let picture = folder.gallery(&record).ok()??;
    let classes = record.preprocessing["classes"].as_array()?.iter().take(GALLERY_CLASSES);
    let rows = classes.zip(0..).map(|(name, class)| {
        let count = record.picks.iter().filter(|pick| pick.class == class).count();
        format!("{:.20}: {count}", name.as_str().unwrap_or_default())
    });
    let source = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(&picture));
    let marked = if run.test_clean.is_some() {
        " An orange frame marks a label that the noise changed."
    } else {
        ""
    };
    Some(Exhibit {
        name: format!("picked-{number}"),
        title: format!("What was picked: {}", setting.label),
        caption: format!(
            "{} of {} examples were picked. Each row has a label, its count, and up to {GALLERY_COLUMNS} of its images, \
             from early picks to late ones.{marked}{left_out}",
            record.picks.len(),
            run.train_size
        ),
        figure: None,
        pdf: None,
        svg: labelled_picture(&source, size_of_gallery(&picture).ok()?, &Vec::from_iter(rows)),
    })
}
