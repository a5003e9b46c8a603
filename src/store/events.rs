//! TensorBoard's event file, and the messages in it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;

use protobuf::Message;
use protobuf::well_known_types::Value as HParam;
use serde_json::Value;
use tensorboard_proto::api::Status;
use tensorboard_proto::event::{Event, SessionLog_SessionStatus};
use tensorboard_proto::layout::{Category, Chart, Layout};
use tensorboard_proto::plugin_hparams::HParamsPluginData;
use tensorboard_proto::summary::Summary_Value;
use tensorboard_proto::types::DataType;
use tensorboard_rs::record_writer::RecordWriter;

use super::times::{Times, now};
use super::{Claim, Durability, Output};
use crate::base::error::{AtPath, Result};
use crate::train::Histogram;

const PREFIX: &str = "events.out.tfevents.";

/// A chart's title, and the tags that it draws.
pub type ChartTags = (String, Vec<String>);

pub struct EventFile {
    output: Output,
    /// The files that this one replaces, until they are emptied.
    replaced: Vec<PathBuf>,
    times: Times,
    /// Kept between calls, so that a step's scalars reuse its allocations.
    scalars: Event,
    bytes: Vec<u8>,
}

impl EventFile {
    /// Starts a file to replace the folder's others. If it is `replaying` them, events keep their
    /// times.
    ///
    /// Its name sorts after theirs and it restarts the session, so a TensorBoard that is running
    /// drops their points.
    pub fn create(folder: &Claim, replaying: bool) -> Result<Self> {
        let entries = fs::read_dir(folder.path()).at(folder.path())?.flatten();
        let stamped =
            |entry: fs::DirEntry| Some((stamp(entry.file_name().to_str()?)?, entry.path()));
        let mut older: Vec<_> = entries.filter_map(stamped).collect();
        older.sort();
        let next = older.last().map_or(0, |(stamp, _)| stamp.saturating_add(1));
        let name = format!("{PREFIX}{:010}.gengap", next.max(now() as u64));
        let replaced: Vec<_> = older.into_iter().map(|(_, path)| path).collect();
        let mut times = Times::default();
        if replaying {
            replaced.iter().for_each(|path| times.learn(path));
        }
        let output = Output::create(folder.path().join(name))?;
        let mut file = Self { output, replaced, times, scalars: Event::new(), bytes: Vec::new() };
        let mut version = Event::new();
        let mut start = Event::new();
        version.set_file_version("brain.Event:2".into());
        start.mut_session_log().set_status(SessionLog_SessionStatus::START);
        [version, start].iter_mut().try_for_each(|event| file.write(0, event))?;
        Ok(file)
    }

    /// Empties the older files, once this one has all that they had. They are not removed, because
    /// the Python loader never gets past a file that has vanished.
    pub fn empty_replaced(&mut self) -> Result<()> {
        if self.replaced.is_empty() {
            return Ok(());
        }
        self.output.flush(Durability::Cached)?;
        self.replaced.drain(..).try_for_each(|path| File::create(&path).map(drop).at(&path))
    }

    /// Gives all later events the time of the clock.
    pub fn stop_replaying(&mut self) {
        self.times = Times::default();
    }

    pub fn listing(&self) -> (String, String) {
        self.output.listing()
    }

    pub fn scalars<'a>(
        &mut self,
        step: usize,
        scalars: impl Iterator<Item = (&'a str, f64)>,
    ) -> Result<()> {
        let mut event = std::mem::take(&mut self.scalars);
        let values = event.mut_summary().mut_value();
        values.clear();
        for (tag, scalar) in scalars {
            let value = values.push_default();
            value.tag.push_str(tag);
            value.set_simple_value(scalar as f32);
        }
        let written = self.write(step, &mut event);
        self.scalars = event;
        written
    }

    pub fn histogram(&mut self, step: usize, tag: &str, histogram: &Histogram) -> Result<()> {
        let mut value = Summary_Value { tag: tag.into(), ..Default::default() };
        let min = f64::from(histogram.min);
        let max = f64::from(histogram.max);
        let proto = value.mut_histo();
        let width = (max - min) / histogram.counts.len() as f64;
        proto.min = min;
        proto.max = max;
        proto.bucket = histogram.counts.iter().copied().map(f64::from).collect();
        proto.bucket_limit =
            (1..=histogram.counts.len()).map(|bucket| min + width * bucket as f64).collect();
        proto.num = proto.bucket.iter().sum();
        self.value(step, value)
    }

    /// `png` is the file of an image of this `size`.
    pub fn image(
        &mut self,
        step: usize,
        tag: &str,
        png: Vec<u8>,
        [width, height]: [u32; 2],
    ) -> Result<()> {
        let mut value = Summary_Value { tag: tag.into(), ..Default::default() };
        let image = value.mut_image();
        image.width = width as i32;
        image.height = height as i32;
        image.colorspace = 3;
        image.encoded_image_string = png;
        self.value(step, value)
    }

    pub fn markdown(&mut self, step: usize, tag: &str, text: String) -> Result<()> {
        self.value(step, with_string(for_plugin("text", tag, Vec::new()), text.into_bytes()))
    }

    /// Lays out the Custom Scalars tab. The tags must hold nothing that is special in a regular
    /// expression.
    pub fn layout(&mut self, categories: Vec<(&str, Vec<ChartTags>)>) -> Result<()> {
        let chart = |(title, tags): ChartTags| {
            let mut chart = Chart { title, ..Default::default() };
            chart.mut_multiline().tag = tags.iter().map(|tag| format!("^{tag}$")).collect();
            chart
        };
        let category = |(title, charts): (&str, Vec<_>)| Category {
            title: title.into(),
            chart: charts.into_iter().map(chart).collect(),
            ..Default::default()
        };
        let layout = Layout {
            category: categories.into_iter().map(category).collect(),
            ..Default::default()
        };
        let value = for_plugin("custom_scalars", "custom_scalars__config__", Vec::new());
        self.value(0, with_string(value, layout.write_to_bytes().at(&self.output.path)?))
    }

    /// Enters the run in the HParams table, where runs of one `group` share a row.
    pub fn start_session(
        &mut self,
        group: String,
        settings: impl Iterator<Item = (String, Value)>,
    ) -> Result<()> {
        let hparam = |value: Value| {
            let mut hparam = HParam::new();
            match value {
                Value::Number(number) => {
                    hparam.set_number_value(number.as_f64().unwrap_or_default())
                }
                Value::Bool(flag) => hparam.set_bool_value(flag),
                Value::String(text) => hparam.set_string_value(text),
                other => hparam.set_string_value(other.to_string()),
            }
            hparam
        };
        let mut data = HParamsPluginData::new();
        let info = data.mut_session_start_info();
        info.hparams = settings.map(|(key, value)| (key, hparam(value))).collect::<HashMap<_, _>>();
        info.group_name = group;
        self.hparams("session_start_info", |time| {
            data.mut_session_start_info().start_time_secs = time;
            data
        })
    }

    pub fn end_session(&mut self, succeeded: bool) -> Result<()> {
        let mut data = HParamsPluginData::new();
        let info = data.mut_session_end_info();
        info.status = if succeeded { Status::STATUS_SUCCESS } else { Status::STATUS_FAILURE };
        self.hparams("session_end_info", |time| {
            data.mut_session_end_info().end_time_secs = time;
            data
        })
    }

    pub fn flush(&mut self, durability: Durability) -> Result<()> {
        self.output.flush(durability)
    }

    /// Writes the `data` for the time of its own event.
    fn hparams(&mut self, tag: &str, data: impl FnOnce(f64) -> HParamsPluginData) -> Result<()> {
        let mut event = Event::new();
        let tag = format!("_hparams_/{tag}");
        event.mut_summary().mut_value().push_default().tag.clone_from(&tag);
        let content = data(self.times.of(&event)).write_to_bytes().at(&self.output.path)?;
        let mut value = for_plugin("hparams", &tag, content);
        // The loaders keep only values that have a tensor.
        let tensor = value.mut_tensor();
        tensor.dtype = DataType::DT_FLOAT;
        tensor.float_val.push(0.0);
        self.value(0, value)
    }

    fn value(&mut self, step: usize, value: Summary_Value) -> Result<()> {
        let mut event = Event::new();
        event.mut_summary().mut_value().push(value);
        self.write(step, &mut event)
    }

    fn write(&mut self, step: usize, event: &mut Event) -> Result<()> {
        event.step = step as i64;
        event.wall_time = self.times.of(event);
        self.bytes.clear();
        event.write_to_vec(&mut self.bytes).at(&self.output.path)?;
        RecordWriter::new(&mut self.output.writer).write(&self.bytes).at(&self.output.path)
    }
}

fn for_plugin(plugin: &str, tag: &str, content: Vec<u8>) -> Summary_Value {
    let mut value = Summary_Value { tag: tag.into(), ..Default::default() };
    let data = value.mut_metadata().mut_plugin_data();
    data.plugin_name = plugin.into();
    data.content = content;
    value
}

fn with_string(mut value: Summary_Value, bytes: Vec<u8>) -> Summary_Value {
    let tensor = value.mut_tensor();
    tensor.dtype = DataType::DT_STRING;
    tensor.string_val.push(bytes);
    value
}

pub fn is_event_file(name: &str) -> bool {
    stamp(name).is_some()
}

/// The time in the name of an event file that gengap wrote.
fn stamp(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.strip_suffix(".gengap")?.parse().ok()
}
