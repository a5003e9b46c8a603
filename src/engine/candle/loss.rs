//! The losses as candle operations, written so that large outputs overflow neither them nor their
//! gradients.

use candle_core::{Result, Tensor};
use candle_nn::ops::{log_softmax, sigmoid};

use super::layers::{positive, relu, softplus};
use crate::model::{Loss, Model};

/// The loss of each row of `outputs`.
pub fn losses(model: &Model, smoothing: f32, outputs: &Tensor, targets: &[f32]) -> Result<Tensor> {
    let width = model.outputs();
    let code = |&target| {
        (0..width).map(move |index| model.loss.coded_target(model.task, width, index, target))
    };
    let coded = Tensor::from_vec(
        targets.iter().flat_map(code).collect(),
        outputs.shape(),
        outputs.device(),
    )?;
    let minus_margins = || (outputs * &coded)?.neg();
    let log_likelihoods = || (log_softmax(outputs, 1)? * &coded)?.sum_keepdim(1);
    let terms = match model.loss {
        Loss::CrossEntropy if smoothing > 0.0 => {
            let smoothed =
                coded.affine((1.0 - smoothing).into(), f64::from(smoothing) / width as f64)?;
            (log_softmax(outputs, 1)? * smoothed)?.neg()
        }
        Loss::CrossEntropy => log_likelihoods()?.neg(),
        Loss::BoundedCrossEntropy { power } => {
            (1.0 - (log_likelihoods()? * power)?.exp()?)? / power
        }
        Loss::Logistic => softplus(&minus_margins()?),
        Loss::Sigmoid => sigmoid(&minus_margins()?),
        Loss::Hinge => relu(&(minus_margins()? + 1.0)?),
        Loss::SmoothHinge { width } => huber(&relu(&(minus_margins()? + 1.0)?)?, width)? / width,
        Loss::Squared => (outputs - &coded)?.sqr()? / 2.0,
        Loss::Huber { threshold } => huber(&(outputs - &coded)?.abs()?, threshold),
    };
    terms?.sum(1)
}

/// For `sizes` that are not negative.
fn huber(sizes: &Tensor, threshold: f64) -> Result<Tensor> {
    let beyond = positive(&(sizes - threshold)?)?;
    let parabola = ((sizes * (1.0 - &beyond)?)?.sqr()? / 2.0)?;
    parabola + (sizes.affine(threshold, -threshold * threshold / 2.0)? * beyond)?
}
