//! Each layer's values and gradients, against candle's own operations.

use candle_core::{Device, Var};
use rand::RngExt;

use super::*;
use crate::base::random::Stream;

fn random(sides: &[usize]) -> Var {
    let len: usize = sides.iter().product();
    let mut rng = Stream::new(len as u64, "drop-in").rng();
    let values = Vec::from_iter((0..len).map(|_| rng.random_range(-1f32..1.0)));
    Var::from_vec(values, sides, &Device::Cpu).unwrap()
}

fn assert_same(ours: Result<Tensor>, theirs: Result<Tensor>, variables: &[&Var]) {
    let [ours, theirs] = [ours, theirs].map(|output| {
        let output = output.unwrap();
        let weighted = (&output * random(output.dims()).as_tensor()).unwrap();
        let slopes = weighted.sum_all().unwrap().backward().unwrap();
        let gradients = variables.iter().map(|variable| slopes.get(variable).unwrap().clone());
        Vec::from_iter(gradients.chain([output]))
    });
    let norm = |values: &Tensor| values.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>();
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let error = norm(&(ours - theirs).unwrap()).unwrap();
        assert!(error < 1e-5 * norm(theirs).unwrap(), "{:?} is off by {error}", ours.dims());
    }
}

/// Of 2×2, for even sides.
fn pooled(images: &Tensor) -> Result<Tensor> {
    let (count, channels, height, width) = images.dims4()?;
    images.reshape((count, channels, height / 2, 2, width / 2, 2))?.max(5)?.max(3)
}

#[test]
fn a_dense_layer_is_candles() {
    for (sides, outputs) in [(&[1, 5][..], 3), (&[70, 300], 250), (&[2, 9, 20], 17)] {
        let input = random(sides);
        let (weight, bias) = (random(&[outputs, sides[sides.len() - 1]]), random(&[outputs]));
        let theirs =
            candle_nn::Linear::new(weight.as_tensor().clone(), Some(bias.as_tensor().clone()));
        let ours = Linear::from(theirs.clone());
        assert_same(ours.forward(&input), theirs.forward(&input), &[&input, &weight, &bias]);
    }
}

#[test]
fn a_convolution_is_candles_with_and_without_its_pool() {
    for (channels, filters, size, stride, padding, dilation) in [
        (1, 4, 5, 1, 0, 1),
        (16, 24, 3, 1, 1, 1),
        (3, 5, 2, 2, 0, 1),
        (2, 3, 1, 1, 0, 1),
        (2, 3, 3, 1, 0, 2),
    ] {
        let images = random(&[3, channels, 8, 12]);
        let (weight, bias) = (random(&[filters, channels, size, size]), random(&[filters]));
        let config = Conv2dConfig { stride, padding, dilation, ..Default::default() };
        let theirs = candle_nn::Conv2d::new(
            weight.as_tensor().clone(),
            Some(bias.as_tensor().clone()),
            config,
        );
        let ours = Conv2d::from(theirs.clone());
        let variables = [&images, &weight, &bias];
        assert_same(ours.forward(&images), theirs.forward(&images), &variables);
        let expected = pooled(&theirs.forward(&images).unwrap());
        assert_same(ours.with_max_pool(2).forward(&images), expected, &variables);
    }
}

#[test]
fn a_pool_has_candles_values_and_the_gradient_of_a_maximum() {
    let images = random(&[2, 19, 6, 8]);
    assert_same(max_pool2d(&images, 2), pooled(&images), &[&images]);
    let theirs = images.max_pool2d_with_stride(3, 2);
    assert_same(max_pool2d_with_stride(&images.detach(), 3, 2), theirs.map(|it| it.detach()), &[]);
}

#[test]
fn shapes_that_do_not_fit_are_errors() {
    let layer = |sides| candle_nn::Conv2d::new(random(sides).detach(), None, Default::default());
    let images = random(&[1, 2, 4, 4]);
    assert!(Conv2d::from(layer(&[1, 3, 3, 3])).forward(&images).is_err());
    assert!(Conv2d::from(layer(&[1, 2, 5, 5])).forward(&images).is_err());
    assert!(max_pool2d(&images, 0).is_err() && max_pool2d(&images, 5).is_err());
    let dense = candle_nn::Linear::new(random(&[3, 5]).detach(), None);
    assert!(Linear::from(dense).forward(&images).is_err());
}
