//! Writes exactly what a run saw as one NumPy archive.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use safetensors::{Dtype, SafeTensors};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{Folders, StoredRun};
use super::job::subject;
use crate::base::error::{AtPath, Result, bad_input};
use crate::data::{Dataset, Examples, Loader, Task};
use crate::engine::State;
use crate::model::Model;
use crate::store::encode_weights;

/// Writes the examples, labels and first and last weights of the run at `run` to the new file `out`.
/// Its data must still be where it was.
pub fn export(run: &Path, out: &Path) -> Result<()> {
    if out.symlink_metadata().is_ok() {
        bad_input!("{} exists; remove it, or name another file", out.display());
    }
    let stored = StoredRun::open(run)?;
    let loader = Loader::default();
    let run = Folders::new(&loader, &[]).plan(&stored)?.run;
    let data = loader.prepare(&run.config.data)?;
    let subject = subject(&run, &stored.folder, &loader, Some(Arc::clone(&data)))?;
    let first = subject.start(&Arc::default())?;
    let model = &subject.descent.model;

    let file = File::create_new(out).at(out)?;
    let mut archive = Arrays { zip: ZipWriter::new(BufWriter::new(file)), task: model.task };
    let write = || {
        archive.add_data(&data, &run.data.classes)?;
        archive.add_weights("first", model, &first, 0)?;
        archive.add_weights("last", model, &subject.weights, stored.record.steps)?;
        archive.zip.finish()?.flush()
    };
    write().inspect_err(|_| _ = std::fs::remove_file(out)).at(out)
}

struct Arrays {
    zip: ZipWriter<BufWriter<File>>,
    task: Task,
}

impl Arrays {
    /// `kind` is NumPy's name for the type of the values.
    fn add(&mut self, name: &str, kind: &str, shape: &[usize], values: &[u8]) -> io::Result<()> {
        let sides: String = shape.iter().map(|side| format!("{side},")).collect();
        let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({sides})}}");
        // The values begin at a multiple of 64 bytes.
        let header =
            format!("{header:len$}\n", len = (header.len() + 11).next_multiple_of(64) - 11);
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.zip.start_file(format!("{name}.npy"), options.large_file(true))?;
        let parts = [
            b"\x93NUMPY\x01\0",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            values,
        ];
        parts.iter().try_for_each(|part| self.zip.write_all(part))
    }

    fn add_whole(&mut self, name: &str, values: impl Iterator<Item = i64>) -> io::Result<()> {
        let values: Vec<i64> = values.collect();
        self.add(name, "<i8", &[values.len()], bytemuck::cast_slice(&values))
    }

    fn add_targets(&mut self, name: &str, targets: &[f32]) -> io::Result<()> {
        match self.task {
            Task::Regress => self.add(name, "<f4", &[targets.len()], bytemuck::cast_slice(targets)),
            Task::Classify { .. } => {
                self.add_whole(name, targets.iter().map(|&class| class as i64))
            }
        }
    }

    fn add_part(
        &mut self,
        part: &str,
        examples: &Examples,
        clean: Option<&Vec<f32>>,
    ) -> io::Result<()> {
        let shape = examples.shape;
        let sides = [examples.len(), shape.channels, shape.height, shape.width];
        let sides = if shape.is_image() { &sides[..] } else { &sides[..2] };
        self.add(&format!("x_{part}"), "<f4", sides, bytemuck::cast_slice(&examples.inputs))?;
        self.add_targets(&format!("y_{part}"), &examples.targets)?;
        self.add_targets(&format!("y_{part}_clean"), clean.unwrap_or(&examples.targets))
    }

    fn add_data(&mut self, data: &Dataset, classes: &[String]) -> io::Result<()> {
        self.add_part("train", &data.train.examples, data.clean_train_targets.as_ref())?;
        if let Some(test) = &data.test {
            self.add_part("test", test, data.clean_test_targets.as_ref())?;
        }
        if let Some(groups) = &data.groups {
            self.add_part("groups", &groups.rows.examples, None)?;
        }
        self.add_whole("rows", data.source_rows.iter().map(|&row| row.into()))?;
        let longest = classes.iter().map(|name| name.chars().count()).max().unwrap_or(0).max(1);
        let padded = |name: &String| {
            Vec::from_iter(name.chars().map(u32::from).chain([0].into_iter().cycle()).take(longest))
        };
        let letters: Vec<u32> = classes.iter().flat_map(padded).collect();
        self.add(
            "classes",
            &format!("<U{longest}"),
            &[classes.len()],
            bytemuck::cast_slice(&letters),
        )
    }

    fn add_weights(
        &mut self,
        when: &str,
        model: &Model,
        state: &State,
        steps: usize,
    ) -> io::Result<()> {
        let bytes = encode_weights(model, state, steps)?;
        let mut tensors = SafeTensors::deserialize(&bytes).map_err(io::Error::other)?.tensors();
        tensors.sort_by(|one, other| one.0.cmp(&other.0));
        for (name, tensor) in tensors {
            let kind = if tensor.dtype() == Dtype::F32 { "<f4" } else { "<i8" };
            self.add(&format!("{when}.{name}"), kind, tensor.shape(), tensor.data())?;
        }
        Ok(())
    }
}
