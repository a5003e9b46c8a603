//! The margins and the norms of a linear classifier, for `margin`.

use gengap_bounds::{Architecture, Margins, Measurement};
use gengap_kernel::simd::{dot, vectorized};
use serde_json::json;

use super::{Measurer, Scope};

pub(super) const MEASURER: Measurer = Measurer {
    name: Margins::NAME,
    scope: Scope::Run,
    on_request: true,
    key: |run, _| {
        matches!(run.training().architecture, Architecture::Linear { .. }).then(String::new)
    },
    take: |subjects, stop| {
        let subject = &subjects[0];
        let examples = &subject.data()?.train.examples;
        let bias = f64::from(subject.descent.model_config.bias);
        let squared = |input| f64::from(vectorized!(|simd| dot(simd, input, input))) + bias;
        let inputs: f64 = examples.inputs.chunks(examples.shape.len()).map(squared).sum();
        let weights: f64 =
            subject.weights.weights.iter().map(|&weight| f64::from(weight).powi(2)).sum();
        let margins = subject.marks(examples, stop)?.margins;
        Ok(json!(Margins::new(
            margins,
            weights.sqrt(),
            inputs.sqrt(),
            subject.descent.model.outputs()
        )))
    },
};
