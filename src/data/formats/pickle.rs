//! Takes the pixels and labels out of one of CIFAR's Python pickles. It only scans the opcodes, and
//! runs nothing.

#[derive(Default)]
pub struct Batch {
    pub pixels: Vec<u8>,
    pub labels: Vec<u64>,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The pixels are the longest string, and the labels are the numbers between `label_key` and the
/// next string.
pub fn scan(mut rest: &[u8], label_key: &str) -> Option<Batch> {
    let mut batch = Batch::default();
    let mut in_labels = false;
    let mut flag = false;
    let mut by_column = false;
    loop {
        let opcode = *rest.split_off_first()?;
        // The size of the opcode's argument, and whether that is the length of a string.
        let (size, is_length) = match opcode {
            b'.' => return (!by_column).then_some(batch),
            b'K' | b'q' | b'h' | 0x80 => (1, false),
            b'M' => (2, false),
            b'J' | b'r' | b'j' => (4, false),
            0x95 => (8, false),
            b'U' | b'C' | 0x8c => (1, true),
            b'T' | b'B' | b'X' => (4, true),
            0x8d | 0x8e | 0x96 => (8, true),
            b'c' => {
                (rest.iter().enumerate().filter(|&(_, &byte)| byte == b'\n').nth(1)?.0 + 1, false)
            }
            b'(' | b')' | b']' | b'}' | b'N' | b'R' | b'a' | b'b' | b'e' | b's' | b't' | b'u' => {
                (0, false)
            }
            0x85..=0x89 | 0x93 | 0x94 | 0x98 => (0, false),
            _ => return None,
        };
        if let 0x88 | 0x89 = opcode {
            flag = opcode == 0x88;
        }
        let argument = rest.split_off(..size)?;
        if is_length {
            let string = rest.split_off(..usize::try_from(number(argument)).ok()?)?;
            in_labels = string == label_key.as_bytes() || (in_labels && string == b"latin1");
            if string.len() > batch.pixels.len() {
                // The last boolean before an array's bytes says whether they are in Fortran order.
                by_column = flag;
                // Python 3 writes bytes for Python 2 as Latin-1 text.
                let letters = || {
                    Some(str::from_utf8(string).ok()?.chars().map(|letter| letter as u8).collect())
                };
                batch.pixels = if opcode == b'X' { letters()? } else { string.to_vec() };
            }
        } else if in_labels && matches!(opcode, b'K' | b'M' | b'J') {
            batch.labels.push(number(argument));
        }
    }
}
