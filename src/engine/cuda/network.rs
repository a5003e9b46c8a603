//! A model's layers as a tree of nodes on the card, and the passes forward and backward through it.

use super::branches::{Join, Sum};
use super::cudnn::Convolver;
use super::dropout::Mask;
use super::gpu::{Buffer, Gpu, Grid, Pointer, launch};
use super::matrix::Precision;
use super::pointwise::Pointwise;
use super::product::Product;
use super::windows::{MaxPool, MeanPool, ResponseNorm};
use crate::base::error::Result;
use crate::data::Shape;
use crate::engine::batch::Batch;
use crate::model::{Layer, Operation};

/// What every node of a pass shares.
pub struct Pass<'a> {
    pub gpu: &'a Gpu,
    pub scratch: &'a mut Scratch,
    pub examples: usize,
    pub weights: Pointer,
    pub statistics: Pointer,
    /// The examples, if they are trained on.
    pub training: Option<&'a Batch<'a>>,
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

    /// Sends `len` of each example's `values` to `to`, times their `factors` unless that is null.
    pub fn pass_on(&self, to: Target, values: Pointer, factors: Pointer, len: usize) -> Result<()> {
        let grid = Grid::entries(self.examples, len);
        launch!(
            self.gpu,
            "pass_on",
            grid,
            to.start,
            i32::from(to.add),
            values,
            factors,
            (len as u32)
        )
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
    /// The `layers`, for inputs of this `shape`. With none, it passes its input on.
    pub fn new(layers: &[Layer], shape: Shape) -> Self {
        let mut chain = Self::default();
        if layers.is_empty() {
            chain.push(Pointwise::new(shape), shape);
        }
        let mut layers = layers.iter().peekable();
        while let Some(layer @ Layer { operation, input, output }) = layers.next() {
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
                Operation::Join(branches) => chain.push(Join::new(branches, *input), *output),
                Operation::Sum(branches) => chain.push(Sum::new(branches, layer), *output),
                Operation::Dropout(dropout) => chain.push(Mask::new(*dropout, *input), *output),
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

    pub fn push(&mut self, kernels: impl Kernels + 'static, output: Shape) {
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
