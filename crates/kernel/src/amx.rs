//! The product of pairs of bf16 on Intel's matrix unit.
//!
//! Those chips are no faster in bf16 than in f32 with their vectors. Rust has no stable intrinsics
//! for the unit, so this is assembly.

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::cell::RefCell;
use std::sync::LazyLock;

use super::broadcast::Factors;
use super::buffer::Buffer;
use super::matrix::{Matrix, MatrixMut};
use super::panel::{copy_panel, write_sums};
use super::pieces::piece;
use super::simd::*;
use super::transpose::transpose;

/// A register holds a square of [`LANES`] sums or pairs a side. Four of them make a block of sums.
const BLOCK: usize = 2 * LANES;

thread_local! {
    /// The left factor, and a panel of the right one.
    static SCRATCH: RefCell<[Buffer; 2]> = RefCell::default();
}

/// Whether the CPU has the unit, and Linux lets this process use it.
pub fn is_supported() -> bool {
    static IS_SUPPORTED: LazyLock<bool> = LazyLock::new(|| {
        const HAS_BF16_TILES: u32 = 1 << 22 | 1 << 24;
        const REQUEST_PERMISSION: libc::c_long = 0x1023;
        const TILE_DATA: libc::c_long = 18;
        is_x86_feature_detected!("avx512bf16")
            && __cpuid_count(7, 0).edx & HAS_BF16_TILES == HAS_BF16_TILES
            // SAFETY: this call takes no pointer, and only makes room to save more registers.
            && unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 }
    });
    *IS_SUPPORTED
}

/// Each entry of the `factors` is a pair. It panics unless [`is_supported`].
pub fn write_product(Factors { left, right, write, factor, .. }: Factors, out: &mut MatrixMut) {
    let depth = left.columns.next_multiple_of(LANES);
    SCRATCH.with_borrow_mut(|[padded, panel]| {
        let padded = padded.sized(left.rows.next_multiple_of(BLOCK) * depth);
        pad(left, padded, depth);
        let panel = panel.sized(depth * BLOCK);
        panel[right.rows * BLOCK..].fill(0.0);
        let unit = Unit::new();
        let mut sums = Sums([[[0.0; LANES]; 2]; BLOCK]);
        vectorized!(|simd| for index in 0..right.columns.div_ceil(BLOCK) {
            let columns = piece(index, BLOCK, right.columns);
            let halves = columns.len().div_ceil(LANES);
            copy_columns(simd, right.columns(columns.clone()), panel);
            for (index, rows) in padded.chunks_exact(BLOCK * depth).enumerate() {
                unit.multiply(rows, panel, &mut sums);
                let mut out = out.block(piece(index, BLOCK, left.rows), columns.clone());
                for (row, [low, high]) in sums.0[..out.height()].iter().enumerate() {
                    let sums = [load(simd, low), load(simd, high)];
                    match halves {
                        1 => write_sums(out.row(row), write, factor, &[sums[0]]),
                        _ => write_sums(out.row(row), write, factor, &sums),
                    }
                }
            }
        });
    });
}

/// Copies `matrix` to rows of `width`, which end in zeros. Further rows keep what they held.
fn pad(matrix: Matrix, padded: &mut [f32], width: usize) {
    if !matrix.is_by_rows() {
        transpose(matrix.transposed(), &mut MatrixMut::new(padded, width));
    }
    for (row, padded) in padded.chunks_exact_mut(width).take(matrix.rows).enumerate() {
        let (values, rest) = padded.split_at_mut(matrix.columns);
        if matrix.is_by_rows() {
            values.copy_from_slice(matrix.row(row));
        }
        rest.fill(0.0);
    }
}

/// Copies `part` to rows of [`BLOCK`]. Further columns may hold anything.
#[inline(always)]
fn copy_columns<S: Simd>(simd: S, part: Matrix, panel: &mut [f32]) {
    if part.columns > LANES || !part.is_by_rows() {
        return copy_panel::<S, 2>(simd, part, panel.as_chunks_mut().0.as_chunks_mut().0);
    }
    for (row, panel) in panel.as_chunks_mut::<BLOCK>().0.iter_mut().take(part.rows).enumerate() {
        panel[..part.columns].copy_from_slice(part.row(row));
    }
}

#[repr(align(64))]
struct Sums([[[f32; LANES]; 2]; BLOCK]);

/// This thread's registers, while they are set up.
struct Unit(());

impl Unit {
    fn new() -> Self {
        assert!(is_supported());
        // The first layout, and for each of eight registers its bytes in a row and its rows.
        let mut layout = [0_u8; 64];
        layout[0] = 1;
        for register in 0..8 {
            layout[16 + 2 * register] = 64;
            layout[48 + register] = 16;
        }
        // SAFETY: the unit may be used, and this reads the 64 bytes of a valid layout.
        unsafe {
            asm!("ldtilecfg [rax]", in("rax") &layout, options(nostack, readonly), clobber_abi("C"))
        };
        Self(())
    }

    /// Sets `sums` to the product of [`BLOCK`] `rows` with a `panel` of as many columns.
    #[inline(always)]
    fn multiply(&self, rows: &[f32], panel: &[f32], sums: &mut Sums) {
        let depth = rows.len() / BLOCK;
        assert!(rows.len() == panel.len() && depth > 0 && rows.len().is_multiple_of(BLOCK * LANES));
        // SAFETY: the registers are set up. Each round reads the next 16 columns of `rows` and 16
        // rows of `panel`, which the assertion found them to have. The end writes all of `sums`.
        unsafe {
            asm!(
                "tilezero tmm0",
                "tilezero tmm1",
                "tilezero tmm2",
                "tilezero tmm3",
                "2:",
                "tileloadd tmm4, [{upper} + {stride}]",
                "tileloadd tmm6, [{panel} + {line}]",
                "tdpbf16ps tmm0, tmm4, tmm6",
                "tileloadd tmm7, [{panel} + {line} + 64]",
                "tdpbf16ps tmm1, tmm4, tmm7",
                "tileloadd tmm5, [{lower} + {stride}]",
                "tdpbf16ps tmm2, tmm5, tmm6",
                "tdpbf16ps tmm3, tmm5, tmm7",
                "add {upper}, 64",
                "add {lower}, 64",
                "add {panel}, 2048",
                "dec {rounds}",
                "jnz 2b",
                "tilestored [{sums} + {line}], tmm0",
                "tilestored [{sums} + {line} + 64], tmm1",
                "tilestored [{sums} + {line} + 2048], tmm2",
                "tilestored [{sums} + {line} + 2112], tmm3",
                upper = inout(reg) rows.as_ptr() => _,
                lower = inout(reg) rows[LANES * depth..].as_ptr() => _,
                panel = inout(reg) panel.as_ptr() => _,
                rounds = inout(reg) depth / LANES => _,
                stride = in(reg) depth * size_of::<f32>(),
                line = in(reg) BLOCK * size_of::<f32>(),
                sums = in(reg) sums,
                out("tmm0") _, out("tmm1") _, out("tmm2") _, out("tmm3") _,
                out("tmm4") _, out("tmm5") _, out("tmm6") _, out("tmm7") _,
                options(nostack),
            );
        }
    }
}

impl Drop for Unit {
    /// Registers that are left set up slow every switch of threads.
    fn drop(&mut self) {
        // SAFETY: the unit may be used, and nothing is kept in it.
        unsafe { asm!("tilerelease", options(nostack, nomem), clobber_abi("C")) };
    }
}
