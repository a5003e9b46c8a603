//! A model's layers as a tree of nodes on the card, and the passes forward and backward through it.

use super::cudnn::Convolver;
use super::gpu::{Buffer, Gpu, Grid, Pointer, launch};
use super::matrix::Precision;
use super::pointwise::Pointwise;
use super::product::Product;
use super::windows::{MaxPool, MeanPool, ResponseNorm};
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::{Layer, Operation};

/// What every node of a pass shares.
pub struct Pass<'a> {
    pub gpu: &'a Gpu,
    pub scratch: &'a mut Scratch,
    pub examples: usize,
    pub weights: Pointer,
    pub statistics: Pointer,
    pub training: bool,
    /// Of convolutions. Dense layers always have full precision.
    pub precision: Precision,
    /// Where a backward pass puts the sum of the examples' gradients, if anywhere.
    pub gradient: Option<Target>,
    /// Where it adds each example's squared gradient norm, if anywhere.
    pub squared_norms: Option<Pointer>,
}

impl Pass<'_> {
    /// Room in `buffer` for `len` numbers of each example.
    pub fn reserve(&self, buffer: &mut Buffer, len: usize) -> Result<Pointer> {
        buffer.reserve(self.gpu, self.examples * len)
    }

    /// Counts a part of each example's gradient: its row of `left`, or the outer product of its two
    /// rows.
    pub fn add_squared_norms(
        &self,
        left: (Pointer, usize),
        right: Option<(Pointer, usize)>,
    ) -> Result<()> {
        let Some(norms) = self.squared_norms else { return Ok(()) };
        let right = right.unwrap_or_default();
        let grid = Grid::blocks(self.examples);
        launch!(
            self.gpu,
            "add_squared_norms",
            grid,
            norms,
            left.0,
            (left.1 as u32),
            right.0,
            (right.1 as u32)
        )
    }
}

/// Memory that one node at a time works in.
#[derive(Default)]
pub struct Scratch {
    pub patches: Buffer,
    pub per_example: Buffer,
    pub convolver: Convolver,
}

/// Where a result goes.
#[derive(Clone, Copy)]
pub struct Target {
    pub start: Pointer,
    /// Whether it is added to what is there.
    pub add: bool,
}

impl Target {
    pub fn fresh(start: Pointer) -> Self {
        Self { start, add: false }
    }

    pub fn at(self, index: usize) -> Self {
        Self { start: self.start.at(index), ..self }
    }
}

/// Images with `stride` numbers from one pixel to the next.
///
/// That is more than their channels only within a join, whose branches all end in a [`Pointwise`]
/// for that reason.
#[derive(Clone, Copy)]
pub struct Strided {
    pub start: Pointer,
    pub stride: usize,
}

pub trait Kernels: Send {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()>;

    /// From the slopes of the loss in the output, does what `pass` asks for and sends the slopes in
    /// the input to `to`.
    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()>;
}

struct Node {
    kernels: Box<dyn Kernels>,
    output: Shape,
    /// The output and the slopes in it. The last node of a chain uses its caller's.
    values: Buffer,
    slopes: Buffer,
}

/// Nodes that each read the one before.
#[derive(Default)]
pub struct Chain(Vec<Node>);

impl Chain {
    pub fn new(layers: &[Layer]) -> Self {
        let mut chain = Self::default();
        let mut layers = layers.iter().peekable();
        while let Some(layer @ Layer { operation, output, .. }) = layers.next() {
            let mut pointwise = Pointwise::new(*output);
            match operation {
                Operation::Dense(affine) | Operation::Convolution(affine, _) => {
                    chain.push(Product::new(layer, affine), *output);
                    pointwise.shift = (!affine.bias.is_empty()).then_some(affine.bias.start);
                }
                Operation::Activation(activation) => pointwise.activation = Some(*activation),
                Operation::BatchNorm { shift, statistics } => {
                    pointwise.shift = Some(shift.start);
                    pointwise.statistics = Some(statistics.start);
                }
                Operation::MaxPool(window) => chain.push(MaxPool::new(layer, *window), *output),
                Operation::MeanPool => chain.push(MeanPool(layer.input), *output),
                Operation::ResponseNorm => chain.push(ResponseNorm::new(*output), *output),
                Operation::Join(branches) => chain.push(Join::new(branches), *output),
                Operation::Sum(_) | Operation::Dropout(_) => {
                    unreachable!("no run on a card is planned with these")
                }
            }
            if pointwise.shift.is_some()
                && let Some(Layer { operation: Operation::Activation(activation), .. }) =
                    layers.peek()
            {
                pointwise.activation = Some(*activation);
                layers.next();
            }
            if pointwise.shift.is_some() || pointwise.activation.is_some() {
                chain.push(pointwise, *output);
            }
        }
        chain
    }

    fn push(&mut self, kernels: impl Kernels + 'static, output: Shape) {
        self.0.push(Node {
            kernels: Box::new(kernels),
            output,
            values: Buffer::default(),
            slopes: Buffer::default(),
        });
    }
}

impl Kernels for Chain {
    fn forward(&mut self, pass: &mut Pass, mut input: Pointer, output: Strided) -> Result<()> {
        let (last, earlier) = self.0.split_last_mut().expect("a chain has a layer");
        for node in earlier {
            let start = pass.reserve(&mut node.values, node.output.len())?;
            node.kernels.forward(pass, input, Strided { start, stride: node.output.channels })?;
            input = start;
        }
        last.kernels.forward(pass, input, output)
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        mut slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        for index in (1..self.0.len()).rev() {
            let [before, node] = &mut self.0[index - 1..=index] else { unreachable!("two nodes") };
            let start = pass.reserve(&mut before.slopes, before.output.len())?;
            node.kernels.backward(
                pass,
                before.values.pointer(),
                slopes,
                Some(Target::fresh(start)),
            )?;
            slopes = Strided { start, stride: before.output.channels };
        }
        self.0[0].kernels.backward(pass, input, slopes, to)
    }
}

/// Each branch, with the first of its channels in the output.
struct Join(Vec<(Chain, usize)>);

impl Join {
    fn new(branches: &[Vec<Layer>]) -> Self {
        let mut channels = 0;
        let each = branches.iter().map(|layers| {
            let mut chain = Chain::new(layers);
            let last = layers.last().expect("a branch has a layer");
            if !matches!(last.operation, Operation::Activation(_)) {
                chain.push(Pointwise::new(last.output), last.output);
            }
            channels += last.output.channels;
            (chain, channels - last.output.channels)
        });
        Self(each.collect())
    }
}

impl Kernels for Join {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        self.0.iter_mut().try_for_each(|(branch, first)| {
            branch.forward(pass, input, Strided { start: output.start.at(*first), ..output })
        })
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        mut to: Option<Target>,
    ) -> Result<()> {
        for (branch, first) in self.0.iter_mut().rev() {
            branch.backward(
                pass,
                input,
                Strided { start: slopes.start.at(*first), ..slopes },
                to,
            )?;
            to = to.map(|target| Target { add: true, ..target });
        }
        Ok(())
    }
}
