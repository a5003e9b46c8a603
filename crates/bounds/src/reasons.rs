//! Why a bound does not apply, or is only an estimate, and what the user can do about it.

use crate::{Ingredient, SurrogateFault};

/// An assumption that fails, which leaves a bound with no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// The theorem has not been shown to hold with this.
    Uncovered(Ingredient),
    /// A measurement that the bound asks for was not made. This says what, and how to get it.
    Unmeasured {
        what: &'static str,
        setting: &'static str,
    },
    StepTooLarge {
        formula: &'static str,
        limit: f64,
    },
    TooFewExamples {
        least: usize,
    },
    Surrogate(SurrogateFault),
    NoSurrogate,
    NotLinear,
    NotFinite,
    Overflowed,
    Regression,
    NetIsNotConvex,
    LossIsNotConvex,
    ConvexityUnknown,
    NotStronglyConvex,
    ReluIsNotSmooth,
    PoolingIsNotSmooth,
    HingeIsNotSmooth,
    UnboundedLoss,
    ConstantsUnknown,
    UnlimitedGradients,
    UnlimitedInputs,
    UnlimitedWeights,
    UnlimitedTargets,
    NoNoise,
    QuietLastStep,
    QuietStep,
    NoiseOvergrown,
    ChangingTemperature,
    DecayTooFast,
    BatchesUnknown,
    NotOneExample,
    BatchOfOne,
    BatchOverHalf,
    StepsTooCold,
    NoDriftNorms,
    DriftUnmeasured,
    NoExampleNorms,
    NoLogRatio,
    NoPicking,
    NoPickCount,
    NoTrainError,
    NoTestSet,
    NoParameterCount,
    DimensionUnknown,
    SeveralOutputs,
}

/// Why a value is only an estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    OneRun,
    PlugIn,
    InputsSeen,
    TargetsSeen,
    GradientsSeen,
    Supplied,
    Foreign,
    Repeats,
    StartSawCopies,
    Groups,
    UnforeseenClass,
}

/// A problem, with its remedy in a config and its remedy on the command line of a foreign log.
pub(crate) struct Message {
    problem: String,
    setting: Option<String>,
    flag: Option<String>,
}

fn say(problem: impl Into<String>) -> Message {
    Message { problem: problem.into(), setting: None, flag: None }
}

impl Message {
    fn setting(self, remedy: impl Into<String>) -> Self {
        Self { setting: Some(remedy.into()), ..self }
    }

    fn flag(self, remedy: &str) -> Self {
        Self { flag: Some(remedy.into()), ..self }
    }

    /// The problem, and the remedy for our own run or for a `foreign` one.
    pub fn text(self, foreign: bool) -> String {
        match if foreign { self.flag } else { self.setting } {
            Some(remedy) => format!("{}; {remedy}", self.problem),
            None => self.problem,
        }
    }
}

impl Refusal {
    pub fn message(self) -> Message {
        match self {
            Self::Uncovered(ingredient) => uncovered(ingredient),
            Self::Unmeasured { what, setting } => say(format!("it needs {what}")).setting(setting),
            Self::StepTooLarge { formula, limit } => {
                let scale = 10f64.powf((3.0 - limit.log10().floor()).clamp(0.0, 20.0));
                let remedy =
                    format!("lower optimizer.step_size to {}", (limit * scale).floor() / scale);
                say(format!("the step size exceeds {formula}")).setting(remedy)
            }
            Self::TooFewExamples { least } => {
                say(format!("it needs at least {least} examples to count"))
                    .setting("raise data.train_size")
            }
            Self::NoSurrogate => say("it needs a certified run to compare with")
                .setting("name one in bounds.surrogate"),
            Self::Surrogate(SurrogateFault::NotCertified) => {
                say("the surrogate has no certified sgd-compression or sgld-certificate")
            }
            Self::Surrogate(SurrogateFault::OtherData) => {
                say("the surrogate's source, classes, corruption or rows are not this run's")
            }
            Self::Surrogate(SurrogateFault::SawTestInputs) => {
                say("the surrogate trained on test inputs of this run, or set them aside")
                    .setting("give both one data.seed, data.test_fraction and data.fold")
            }
            Self::NotLinear => say("it needs a linear model or a kernel"),
            Self::NotFinite => say("a step is missing, or a loss, norm or sum is not finite"),
            Self::Overflowed => say("its arithmetic overflowed"),
            Self::Regression => say("it bounds the 0-1 error, and regression has none"),
            Self::NetIsNotConvex => say("the loss is not convex in the weights of a net"),
            Self::LossIsNotConvex => {
                say("a bounded loss is not convex").setting("change model.loss")
            }
            Self::ConvexityUnknown => {
                say("the loss is not known to be convex").flag("pass --convex if it is")
            }
            Self::NotStronglyConvex => {
                say("it needs strong convexity").setting("set optimizer.weight_decay")
            }
            Self::ReluIsNotSmooth => say("ReLU is not smooth").setting("change model.activation"),
            Self::PoolingIsNotSmooth => {
                say("max-pooling is not smooth").setting("change model.kind")
            }
            Self::HingeIsNotSmooth => {
                say("the hinge is not smooth").setting("set model.loss to smooth-hinge")
            }
            Self::UnboundedLoss => say("it needs a bounded loss")
                .setting("set model.loss to sigmoid")
                .flag("pass --loss-range if it is"),
            Self::ConstantsUnknown => say("its constants are unknown")
                .setting("supply bounds.lipschitz and bounds.smoothness")
                .flag("pass --lipschitz and --smoothness"),
            Self::UnlimitedGradients => say("nothing limits the gradients")
                .setting("set optimizer.clip")
                .flag("pass --clip or --lipschitz"),
            Self::UnlimitedInputs => {
                say("nothing limits the inputs' norm").setting("end data.features with unit-norm")
            }
            Self::UnlimitedWeights => {
                say("squared error needs bounded weights").setting("set optimizer.max_norm")
            }
            Self::UnlimitedTargets => {
                say("nothing limits the targets").setting("set data.target_limit")
            }
            Self::NoNoise => say("it needs noise")
                .setting("set optimizer.kind to sgld")
                .flag("pass --inverse-temperature if it had any"),
            Self::QuietLastStep => {
                say("it needs noise at the last step").setting("keep optimizer.noise_std above 0")
            }
            Self::QuietStep => {
                say("it needs noise at every step").setting("keep optimizer.noise_std above 0")
            }
            Self::NoiseOvergrown => say("the noise grows past what f32 can account for")
                .setting("lower optimizer.step_size or optimizer.noise_std"),
            Self::ChangingTemperature => say("it needs a constant temperature")
                .setting("set optimizer.inverse_temperature to a number"),
            Self::DecayTooFast => say("it needs ηλ < 1/2").setting("lower optimizer.weight_decay"),
            Self::BatchesUnknown => {
                say("the batches are unknown").flag("pass --batch-size and --sampler")
            }
            Self::NotOneExample => {
                say("it covers one example a step").setting("set optimizer.batch_size = 1")
            }
            Self::BatchOfOne => {
                say("it needs two or more examples a step").setting("raise optimizer.batch_size")
            }
            Self::BatchOverHalf => {
                say("it needs a full batch or at most half").setting("change optimizer.batch_size")
            }
            Self::StepsTooCold => say("it needs βηG² ≤ 0.01 or a full batch")
                .setting("set optimizer.batch_size to full"),
            Self::NoDriftNorms => {
                say("the log has no drift_norm column, nor a grad_norm that equals it")
            }
            Self::DriftUnmeasured => {
                say("the log has no drift_norm column, so Λ may not be that of the real steps")
            }
            Self::NoExampleNorms => {
                say("it needs per-example gradient norms").setting("set log.example_norms = true")
            }
            Self::NoLogRatio => say("there is no Λ for this step")
                .setting("add it to bounds.certify_at")
                .flag("log it as log_ratio"),
            Self::NoPicking => {
                say("it needs a run that picks its examples").setting("add pick = {}")
            }
            Self::NoPickCount => say("it needs the numbers of examples picked and wrong"),
            Self::NoTrainError => say("it needs the training error").flag("pass --train-error"),
            Self::NoTestSet => say("it needs a test set")
                .setting("set data.test_fraction or data.test_size")
                .flag("pass --test-error and --test-size"),
            Self::NoParameterCount => {
                say("it needs the number of parameters").flag("pass --parameters")
            }
            Self::DimensionUnknown => {
                say("the VC dimension is known here only for linear models and dense ReLU nets")
            }
            Self::SeveralOutputs => say("it needs one output")
                .setting("set two data.classes and model.loss to logistic"),
        }
    }
}

fn uncovered(ingredient: Ingredient) -> Message {
    use Ingredient::*;
    let not_covered = |what: &str| say(format!("it does not cover {what}"));
    match ingredient {
        Interpolation => not_covered("a classifier that was solved for"),
        InputsFittedToTraining | InputsFittedToPrior => {
            say("the columns were scaled by training rows").setting("unset data.set_aside")
        }
        BorrowedStart => say("the start comes from another run").setting("unset model.start"),
        BatchNorm => say("batch norm couples the examples").setting("set model.batch_norm = false"),
        Sgd => Refusal::NoNoise.message(),
        Sgld => not_covered("noise").setting("set optimizer.kind to sgd"),
        MaxPool | Convolution | Relu | SmoothActivation | Dense | UnknownLayers => {
            not_covered("this model's layers")
        }
        StoppedOnData => say("the number of steps was not fixed in advance")
            .setting("unset optimizer.stop_at_loss"),
        Momentum => not_covered("momentum").setting("unset optimizer.momentum"),
        DataWeight => not_covered("a steered drift").setting("unset optimizer.data_weight"),
        LearntStart => {
            say("the start was learnt on the data").setting("unset bounds.prior_fraction")
        }
        LayerScales => {
            say("it needs one step size for all layers").setting("unset model.layer_scales")
        }
        Clipping => {
            say("a clipped gradient is no longer a gradient").setting("unset optimizer.clip")
        }
        MaxNorm => not_covered("a projection").setting("unset optimizer.max_norm"),
        L1 => not_covered("a proximal step").setting("unset optimizer.l1"),
        WeightDecay => not_covered("weight decay").setting("unset optimizer.weight_decay"),
        UniformBatches => not_covered("independent batches").setting("change optimizer.sampler"),
        ShuffledBatches => {
            say("it needs independent batches").setting("set optimizer.sampler to uniform")
        }
        Augmentation => not_covered("augmentation").setting("unset data.random_crop and augment"),
        Picking => say("the batches depend on the data").setting("unset pick"),
        Adam => not_covered("Adam").setting("change optimizer.kind"),
        Averaging => not_covered("an average of the weights").setting("unset optimizer.average"),
        LabelSmoothing => not_covered("label smoothing").setting("unset model.label_smoothing"),
        RoundedProducts => {
            not_covered("rounded gradients").setting(r#"set engine.precision = "f32""#)
        }
        Dropout => not_covered("dropout").setting("take it out of the model"),
        Mixup => not_covered("mixup").setting("unset augment.mixup"),
        Ensemble => not_covered("an ensemble").setting("unset model.members"),
        Views => not_covered("scores added over views").setting("unset model.views"),
    }
}

impl Doubt {
    pub fn message(self) -> Message {
        match self {
            Self::OneRun => say("one run stands in for the theorem's expectation over runs"),
            Self::PlugIn => say("the information is estimated from the runs, on one set of pairs"),
            Self::InputsSeen => say("the inputs' norm is read off the data")
                .setting("end data.features with unit-norm"),
            Self::TargetsSeen => {
                say("the targets' size is read off the data").setting("set data.target_limit")
            }
            Self::GradientsSeen => {
                say("the largest gradient seen stands in for a limit").setting("set optimizer.clip")
            }
            Self::Supplied => say("its constants are supplied, not enforced"),
            Self::Foreign => say("a log cannot show that the training kept to the assumptions"),
            Self::Repeats => say("some training rows repeat")
                .setting("if they are independent set data.duplicates to chance"),
            Self::StartSawCopies => say("the start was learnt on rows that counted ones repeat")
                .setting("unset bounds.prior_fraction"),
            Self::Groups => say("it is stated for single rows, and these are in groups"),
            Self::UnforeseenClass => say("a class is known only from the training examples")
                .setting("declare data.classes"),
        }
    }
}
