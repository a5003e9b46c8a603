//! When each of TensorBoard's events first happened, so that writing it again keeps its time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use protobuf::Message;
use tensorboard_proto::event::Event;

#[derive(Default)]
pub struct Times {
    /// By the event's first tag, and then by its step.
    known: HashMap<String, HashMap<i64, f64>>,
    latest: Option<f64>,
}

impl Times {
    /// Learns the times in an event file, as far as it can be read.
    pub fn learn(&mut self, path: &Path) {
        let Ok(mut file) = File::open(path).map(BufReader::new) else { return };
        while let Some(event) = next_event(&mut file) {
            let steps = self.known.entry(first_tag(&event).to_owned()).or_default();
            steps.entry(event.step).or_insert(event.wall_time);
        }
    }

    /// When `event` was first written. Among old events, a new one takes the time of the last.
    pub fn of(&mut self, event: &Event) -> f64 {
        if let Some(&time) =
            self.known.get(first_tag(event)).and_then(|steps| steps.get(&event.step))
        {
            self.latest = Some(time);
        }
        self.latest.unwrap_or_else(now)
    }
}

fn first_tag(event: &Event) -> &str {
    event.get_summary().value.first().map_or("", |value| &value.tag)
}

/// A record is its length, a CRC of that, the event, and a CRC of the event.
fn next_event(file: &mut impl Read) -> Option<Event> {
    let mut len = [0; 8];
    let mut crc = [0; 4];
    file.read_exact(&mut len).ok()?;
    file.read_exact(&mut crc).ok()?;
    let mut bytes = Vec::new();
    file.take(u64::from_le_bytes(len)).read_to_end(&mut bytes).ok()?;
    file.read_exact(&mut crc).ok()?;
    // A zeroed block reads as events that have no time.
    Event::parse_from_bytes(&bytes).ok().filter(|event| event.wall_time > 1.0)
}

pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
