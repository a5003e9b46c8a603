//! The Lipschitz and smoothness constants of one example's loss, and whether the run enforces them.

use crate::evidence::{Evidence, require};
use crate::reasons::{Doubt, Refusal};
use crate::{Architecture, Loss};

/// Limits that hold for every example that could be drawn, unless there is a doubt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constants {
    pub lipschitz: f64,
    /// Infinite for a loss with a corner.
    pub smoothness: f64,
    pub doubt: Option<Doubt>,
}

impl Evidence<'_> {
    pub fn convex(&self) -> Result<(), Refusal> {
        let is_linear = matches!(self.training.architecture, Architecture::Linear { .. });
        match self.training.loss {
            Some(Loss::Sigmoid | Loss::BoundedCrossEntropy { .. }) => Err(Refusal::LossIsNotConvex),
            Some(
                Loss::CrossEntropy
                | Loss::Logistic
                | Loss::Hinge
                | Loss::SmoothHinge { .. }
                | Loss::Squared
                | Loss::Huber { .. },
            ) => require(is_linear || self.training.supplied.convex, Refusal::ConvexityUnknown),
            None => require(self.training.supplied.convex, Refusal::ConvexityUnknown),
        }
    }

    /// `L` and `M`, which every stability bound for SGD needs.
    pub fn smooth_loss(&self) -> Result<Constants, Refusal> {
        require(self.training.loss != Some(Loss::Hinge), Refusal::HingeIsNotSmooth)?;
        let supplied = self.training.supplied;
        match (self.linear_constants(), supplied.lipschitz.zip(supplied.smoothness)) {
            (Some(Ok(enforced @ Constants { doubt: None, .. })), _) => Ok(enforced),
            (_, Some((lipschitz, smoothness))) => {
                Ok(Constants { lipschitz, smoothness, doubt: Some(Doubt::Supplied) })
            }
            (Some(linear), None) => linear,
            (None, None) => Err(Refusal::ConstantsUnknown),
        }
    }

    /// Refuses a step size above `limit`, which is given by `formula`.
    pub fn steps_within(&self, limit: f64, formula: &'static str) -> Result<(), Refusal> {
        // The allowance is for the rounding of the limit itself.
        let limit = limit * (1.0 + 4.0 * f64::EPSILON);
        require(self.largest_step() <= limit, Refusal::StepTooLarge { formula, limit })
    }

    /// `G`, a limit on every per-example gradient norm.
    pub fn gradient_limit(&self) -> Result<(f64, Option<Doubt>), Refusal> {
        let linear = self
            .linear_constants()
            .and_then(Result::ok)
            .filter(|constants| constants.doubt.is_none());
        let enforced =
            linear.map(|constants| constants.lipschitz).into_iter().chain(self.training.clip);
        match (enforced.reduce(f64::min), self.training.supplied.lipschitz) {
            (Some(limit), _) => Ok((limit, None)),
            // A supplied limit that the run itself exceeded is wrong.
            (None, Some(limit))
                if self.largest_example_norm.is_none_or(|seen| seen <= limit * (1.0 + 1e-5)) =>
            {
                Ok((limit, Some(Doubt::Supplied)))
            }
            (None, _) => Ok((
                self.largest_example_norm.ok_or(Refusal::UnlimitedGradients)?,
                Some(Doubt::GradientsSeen),
            )),
        }
    }

    /// `None` unless the model is linear.
    fn linear_constants(&self) -> Option<Result<Constants, Refusal>> {
        match (&self.training.architecture, self.training.loss) {
            (Architecture::Linear { bias, .. }, Some(loss)) => Some(self.constants_of(loss, *bias)),
            _ => None,
        }
    }

    fn constants_of(&self, loss: Loss, bias: bool) -> Result<Constants, Refusal> {
        let training = self.training;
        let seen = self.observed.extent;
        let mut doubt = training.input_norm.is_none().then_some(Doubt::InputsSeen);
        let input_norm = training.input_norm.or(seen.map(|seen| seen.input_norm));
        let input_norm = input_norm.ok_or(Refusal::UnlimitedInputs)?;
        // The bias is one more input, which is always 1.
        let radius_squared = input_norm.powi(2) + f64::from(bias);
        let radius = radius_squared.sqrt();
        let summed = (training.outputs as f64).sqrt();
        // Limits on the first and second derivatives of the loss in the outputs.
        let (slope, curvature) = match loss {
            Loss::CrossEntropy => (2f64.sqrt(), 0.5),
            // Its Hessian is p^power times the cross-entropy's, less power · p^power · slope
            // slopeᵀ. Both parts are positive semi-definite, and the second is at most 2 · power ·
            // p^power (1 - p)², which is below 1/2.
            // Its slope is at most √2 p^power (1 - p), which is largest at p = power / (1 + power).
            Loss::BoundedCrossEntropy { power } => {
                (2f64.sqrt() * power.powf(power) / (1.0 + power).powf(1.0 + power), 0.5)
            }
            Loss::Logistic => (summed, 0.25),
            Loss::Sigmoid => (summed / 4.0, 1.0 / (6.0 * 3f64.sqrt())),
            Loss::Hinge => (summed, f64::INFINITY),
            Loss::SmoothHinge { width } => (summed, 1.0 / width),
            Loss::Huber { threshold } => (summed * threshold, 1.0),
            Loss::Squared => {
                let weight_norm = training.max_norm.ok_or(Refusal::UnlimitedWeights)?;
                doubt = doubt.or(training.target_norm.is_none().then_some(Doubt::TargetsSeen));
                let target_norm = training.target_norm.or(seen.map(|seen| seen.target_norm));
                let target_norm = target_norm.ok_or(Refusal::UnlimitedTargets)?;
                (weight_norm * radius + target_norm, 1.0)
            }
        };
        Ok(Constants { lipschitz: slope * radius, smoothness: curvature * radius_squared, doubt })
    }
}
