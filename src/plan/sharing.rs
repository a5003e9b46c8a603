//! Counts the trainings that draw on the same examples, of which a reader may pick the best.

use std::collections::HashMap;

use super::Run;

#[derive(Default)]
pub struct Sharing {
    by_content: HashMap<String, usize>,
    by_source: HashMap<String, usize>,
    by_both: HashMap<[String; 2], usize>,
}

impl Sharing {
    /// Two runs share data if either key is the same: one file may be read in two ways, or copied.
    fn keys(run: &Run) -> [String; 2] {
        let data = &run.config.data;
        match data.synthetic {
            Some(_) => [(); 2].map(|()| format!("{} {}", run.data.content, data.seed)),
            None => [run.data.content.clone(), data.source.clone()],
        }
    }

    pub fn add(&mut self, run: &Run) {
        let [content, source] = Self::keys(run);
        *self.by_both.entry([content.clone(), source.clone()]).or_default() += 1;
        *self.by_content.entry(content).or_default() += 1;
        *self.by_source.entry(source).or_default() += 1;
    }

    pub fn count(&self, run: &Run) -> usize {
        let keys = Self::keys(run);
        let count = |counts: &HashMap<String, usize>, key| counts.get(key).copied().unwrap_or(0);
        count(&self.by_content, &keys[0]) + count(&self.by_source, &keys[1])
            - self.by_both.get(&keys).unwrap_or(&0)
    }
}
