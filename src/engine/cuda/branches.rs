//! Branches that read one input, and whose outputs are joined or added.

use super::gpu::{Buffer, Pointer};
use super::network::{Chain, Kernels, Pass, Strided, Target};
use super::pointwise::Pointwise;
use crate::base::error::Result;
use crate::data::Shape;
use crate::model::{Layer, Operation};

/// Each branch, with the first of its channels in the output.
pub struct Join(Vec<(Chain, usize)>);

impl Join {
    pub fn new(branches: &[Vec<Layer>], input: Shape) -> Self {
        let mut channels = 0;
        let each = branches.iter().map(|layers| {
            let mut chain = Chain::new(layers, input);
            let output = layers.last().map_or(input, |last| last.output);
            if layers.last().is_some_and(|last| !matches!(last.operation, Operation::Activation(_)))
            {
                chain.push(Pointwise::new(output), output);
            }
            channels += output.channels;
            (chain, channels - output.channels)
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

pub struct Sum {
    /// With every branch's first channel at 0, its way back is the sum's.
    branches: Join,
    len: usize,
    /// The output of a branch after the first.
    term: Buffer,
}

impl Sum {
    pub fn new(branches: &[Vec<Layer>], layer: &Layer) -> Self {
        let chains = branches.iter().map(|layers| (Chain::new(layers, layer.input), 0));
        Self { branches: Join(chains.collect()), len: layer.output.len(), term: Buffer::default() }
    }
}

impl Kernels for Sum {
    fn forward(&mut self, pass: &mut Pass, input: Pointer, output: Strided) -> Result<()> {
        let ((first, _), later) = self.branches.0.split_first_mut().expect("a sum has a branch");
        first.forward(pass, input, output)?;
        let term = pass.reserve(&mut self.term, self.len)?;
        for (branch, _) in later {
            branch.forward(pass, input, Strided { start: term, ..output })?;
            pass.pass_on(Target { start: output.start, add: true }, term, Pointer::NULL, self.len)?;
        }
        Ok(())
    }

    fn backward(
        &mut self,
        pass: &mut Pass,
        input: Pointer,
        slopes: Strided,
        to: Option<Target>,
    ) -> Result<()> {
        self.branches.backward(pass, input, slopes, to)
    }
}
