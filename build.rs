//! Rebuilds the crate when one of its built-in presets changes, and compiles the kernels of the
//! `cuda` feature.

use std::env;
use std::process::Command;

// Only its features are wanted; see Cargo.toml.
use syn as _;

const KERNELS: &str = "src/engine/cuda/kernels";
/// The compute capability of the oldest cards that CUDA 13 supports.
const OLDEST: u32 = 75;

fn main() {
    println!("cargo::rerun-if-changed=configs");
    if cfg!(feature = "cuda") {
        println!("cargo::rerun-if-changed={KERNELS}");
        println!("cargo::rerun-if-env-changed=CUDA_COMPUTE_CAP");
        // The driver translates PTX for whichever card it finds, if that is no older than this.
        let architecture = format!("-arch=compute_{}", compute_capability());
        let status = Command::new("nvcc")
            .args([
                "--ptx",
                "-std=c++17",
                &architecture,
                &format!("{KERNELS}/all.cu"),
                "--output-directory",
            ])
            .arg(env::var_os("OUT_DIR").expect("cargo names a folder"))
            .status()
            .expect("the cuda feature needs nvcc on the PATH; see docs/gpu.md");
        assert!(status.success(), "nvcc could not compile the kernels with {architecture}");
    }
}

/// `$CUDA_COMPUTE_CAP`, in any spelling that candle takes: `90`, `9`, `sm_90` or `90a`.
fn compute_capability() -> u32 {
    let Ok(written) = env::var("CUDA_COMPUTE_CAP") else { return OLDEST };
    // A final letter asks for instructions that only one family has. Our kernels use none.
    match written
        .trim()
        .to_lowercase()
        .trim_start_matches("sm_")
        .trim_end_matches(['a', 'f'])
        .parse()
    {
        Ok(major @ ..20) => major * 10,
        Ok(capability) => capability,
        Err(_) => panic!(
            "CUDA_COMPUTE_CAP is `{written}`; it must be like 90, for compute capability 9.0"
        ),
    }
}
