//! Reads one array in NumPy's `.npy` format.

use std::io::Read;
use std::sync::Arc;

use gengap_kernel::buffer::ask_for_huge_pages;

use crate::base::error::{Error, Result, bad_input};
use crate::base::memory;
use crate::data::LentArray;
use crate::data::values::check_size;

/// Bytes that may belong to someone else.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone)]
pub struct Array {
    /// For messages.
    pub name: String,
    pub shape: Vec<usize>,
    /// How many elements lie between neighbours along each axis.
    pub strides: Vec<usize>,
    /// NumPy's letter for the type.
    kind: u8,
    size: usize,
    big_endian: bool,
    bytes: SharedBytes,
}

/// What follows `'key':` in a header.
fn after<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    Some(header.split_once(&format!("'{key}':"))?.1.trim_start())
}

impl Array {
    /// `file` is known to take up `stored` bytes on disk.
    pub fn read(mut file: impl Read, stored: u64, name: String) -> Result<Self> {
        // Past those, the buffer grows only as bytes arrive, so a header that lies gains nothing.
        let mut take = |count: usize| {
            // It may double on the way, and a compressed file can deliver all that it claims.
            memory::require(&name, 2.0 * count as f64)?;
            let mut bytes = Vec::with_capacity(count.min(stored as usize));
            ask_for_huge_pages(bytes.spare_capacity_mut());
            match file.by_ref().take(count as u64).read_to_end(&mut bytes) {
                Ok(found) if found == count => Ok(bytes),
                Ok(found) => {
                    bad_input!("{name} is truncated: it claims {count} bytes, and holds {found}")
                }
                Err(error) => bad_input!("cannot read {name}: {error}"),
            }
        };
        let damaged = || Error::Input(format!("{name} is not a NumPy array"));
        let version =
            *take(8)?.strip_prefix(b"\x93NUMPY").and_then(<[u8]>::first).ok_or_else(damaged)?;
        let len = take(if version == 1 { 2 } else { 4 })?
            .iter()
            .rfold(0, |len, &byte| len << 8 | usize::from(byte));
        let header = String::from_utf8_lossy(&take(len)?).into_owned();
        let sides =
            after(&header, "shape").and_then(|rest| rest.strip_prefix('(')?.split(')').next());
        let sides = sides.ok_or_else(damaged)?.split(',').map(|side| side.trim_matches([' ', 'L']));
        let shape =
            sides.filter(|side| !side.is_empty()).map(|side| side.parse().map_err(|_| damaged()));
        let shape = shape.collect::<Result<Vec<usize>>>()?;
        let described =
            after(&header, "descr").and_then(|rest| rest.strip_prefix('\'')?.split('\'').next());
        let by_column = after(&header, "fortran_order").ok_or_else(damaged)?.starts_with("True");
        let described = described.unwrap_or("records");
        Self::new(name.clone(), described, shape, by_column, |count| Ok(Arc::new(take(count)?)))
    }

    pub fn lent(name: &str, lent: LentArray) -> Result<Self> {
        let LentArray { dtype, shape, by_column, bytes } = lent;
        let checked = |count| match (*bytes).as_ref().len() {
            found if found == count => Ok(bytes),
            found => bad_input!("{name} should have {count} bytes, and has {found}"),
        };
        Self::new(name.into(), &dtype, shape, by_column, checked)
    }

    /// `take` is asked for the elements' bytes once their number is found to be within the limits.
    fn new(
        name: String,
        described: &str,
        shape: Vec<usize>,
        by_column: bool,
        take: impl FnOnce(usize) -> Result<SharedBytes>,
    ) -> Result<Self> {
        let (kind, size) = match (
            described.as_bytes().get(1),
            described.get(2..).and_then(|size| size.parse().ok()),
        ) {
            (Some(&kind @ (b'b' | b'i' | b'u')), Some(size @ (1 | 2 | 4 | 8))) => (kind, size),
            (Some(b'f'), Some(size @ (2 | 4 | 8))) => (b'f', size),
            (Some(b'S'), Some(size @ 1..10_000)) => (b'S', size),
            (Some(b'U'), Some(size @ 1..10_000)) => (b'U', 4 * size),
            _ => bad_input!(
                "{name} has the type `{described}`; convert it with astype(float), or astype(str) \
                 for labels"
            ),
        };
        if shape.is_empty() || shape.contains(&0) {
            bad_input!("{name} has no rows of values: its shape is {shape:?}");
        }
        check_size(
            &name,
            shape[0],
            shape[1..].iter().fold(1, |width, &side| side.saturating_mul(width)),
        )?;
        let stride = |axis: usize| {
            if by_column { &shape[..axis] } else { &shape[axis + 1..] }.iter().product()
        };
        let bytes = take(shape.iter().product::<usize>() * size)?;
        let strides = (0..shape.len()).map(stride).collect();
        let big_endian = described.starts_with('>');
        Ok(Self { name, shape, strides, kind, size, big_endian, bytes })
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, b'S' | b'U')
    }

    pub fn is_float(&self) -> bool {
        self.kind == b'f'
    }

    pub fn is_boolean(&self) -> bool {
        self.kind == b'b'
    }

    fn word(&self, bytes: &[u8]) -> u64 {
        let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }

    fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn number(&self, element: usize) -> f64 {
        self.decode(&self.bytes()[element * self.size..][..self.size])
    }

    /// Writes the numbers of `row`, which lie at `offsets` from its first element.
    pub fn read_row(&self, row: usize, offsets: &[usize], numbers: &mut [f64]) {
        let bytes = &self.bytes()[row * self.strides[0] * self.size..];
        let pairs = numbers.iter_mut().zip(offsets);
        if (self.kind, self.size, self.big_endian) == (b'f', 4, false) {
            // The commonest type is several times as fast this way.
            let (elements, _) = bytes.as_chunks();
            pairs.for_each(|(number, &at)| *number = f32::from_le_bytes(elements[at]).into());
        } else {
            pairs.for_each(|(number, &at)| {
                *number = self.decode(&bytes[at * self.size..][..self.size])
            });
        }
    }

    fn decode(&self, bytes: &[u8]) -> f64 {
        let word = self.word(bytes);
        match (self.kind, self.size) {
            (b'f', 2) => half::f16::from_bits(word as u16).into(),
            (b'f', 4) => f32::from_bits(word as u32).into(),
            (b'f', _) => f64::from_bits(word),
            (b'i', size) => ((word << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as f64,
            _ => word as f64,
        }
    }

    pub fn text(&self, element: usize) -> String {
        let bytes = &self.bytes()[element * self.size..][..self.size];
        let text: String = match self.kind {
            b'U' => bytes
                .chunks(4)
                .filter_map(|letter| char::from_u32(self.word(letter) as u32))
                .collect(),
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        text.trim_end_matches('\0').to_owned()
    }
}
