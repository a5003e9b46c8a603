//! Lines, markers and intervals in pixels, drawn alike in a panel and in its legend.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, TAU};

use kuva::render::render::{PathData, Primitive, Scene, build_path};

use super::{Dash, Form, Ink, PALETTE, Style};

pub(super) type Pixel = (f64, f64);

/// Regular polygons, as their corners, the first corner's angle, and a radius that makes them look
/// equally heavy.
const SHAPES: [(usize, f64, f64); 5] = [
    (4, FRAC_PI_4, 4.0),
    (3, -FRAC_PI_2, 4.4),
    (4, 0.0, 4.2),
    (5, -FRAC_PI_2, 3.8),
    (3, FRAC_PI_2, 4.4),
];

fn path(d: String, stroke: &str, stroke_width: f64) -> PathData {
    PathData {
        d,
        fill: None,
        stroke: stroke.into(),
        stroke_width,
        opacity: None,
        stroke_dasharray: None,
    }
}

pub(super) fn line(scene: &mut Scene, pixels: &[Pixel], style: Style) {
    let stroke_dasharray = match style.dash {
        Dash::Solid => None,
        Dash::Dashed => Some("5.5 3".into()),
        Dash::Dotted => Some("1.5 2.5".into()),
    };
    let width = if style.ink == Ink::Grey { 1.0 } else { 1.6 };
    let line = PathData { stroke_dasharray, ..path(build_path(pixels), style.ink.colour(), width) };
    scene.add(Primitive::Path(Box::new(line)));
}

pub(super) fn area(scene: &mut Scene, outline: &[Pixel], ink: Ink, opacity: f64) {
    let area = PathData {
        fill: Some(ink.colour().into()),
        opacity: Some(opacity),
        ..path(build_path(outline), "none", 0.0)
    };
    scene.add(Primitive::Path(Box::new(area)));
}

pub(super) fn whisker(scene: &mut Scene, from: Pixel, to: Pixel, ink: Ink) {
    let (dx, dy) = if from.0 == to.0 { (2.5, 0.0) } else { (0.0, 2.5) };
    let cap = |(x, y): Pixel| build_path(&[(x - dx, y - dy), (x + dx, y + dy)]);
    scene.add(Primitive::Path(Box::new(path(
        cap(from) + &build_path(&[from, to]) + &cap(to),
        ink.colour(),
        1.0,
    ))));
}

pub(super) fn marker(scene: &mut Scene, (x, y): Pixel, style: Style) {
    let colour = style.ink.colour();
    let size = match style.form {
        Form::Crosses => {
            let stroke = |rise: f64| build_path(&[(x - 4.5, y - rise), (x + 4.5, y + rise)]);
            return scene.add(Primitive::Path(Box::new(path(
                stroke(4.5) + &stroke(-4.5),
                colour,
                2.2,
            ))));
        }
        Form::Rings => {
            return scene.add(Primitive::Path(Box::new(path(circle((x, y), 7.0), colour, 1.2))));
        }
        Form::Dots => 0.5,
        _ => 1.0,
    };
    let outline = match style.ink {
        Ink::Nth(index) => {
            // Each round through the colours starts at another shape.
            let (corners, turn, radius) = SHAPES[(index + index / PALETTE.len()) % SHAPES.len()];
            let corner = |corner| {
                towards((x, y), turn + TAU * corner as f64 / corners as f64, radius * size)
            };
            build_path(&(0..corners).map(corner).collect::<Vec<_>>())
        }
        Ink::Black | Ink::Grey => circle((x, y), 3.0 * size),
    };
    let fill = Some(if style.hollow { "#FFFFFF" } else { colour }.into());
    scene.add(Primitive::Path(Box::new(PathData {
        fill,
        ..path(outline + "Z", colour, 1.2 * size)
    })));
}

fn circle((x, y): Pixel, radius: f64) -> String {
    let half = |across: f64| format!("a{radius} {radius} 0 1 0 {across} 0");
    build_path(&[(x - radius, y)]) + &half(2.0 * radius) + &half(-2.0 * radius)
}

/// An arrowhead at `tip`, for a marker that lies `beyond` the panel.
pub(super) fn arrowhead(scene: &mut Scene, tip: Pixel, beyond: Pixel, ink: Ink) {
    let back = (beyond.1 - tip.1).atan2(beyond.0 - tip.0) + PI;
    let outline = [towards(tip, back - 0.6, 8.0), tip, towards(tip, back + 0.6, 8.0)];
    scene.add(Primitive::Path(Box::new(path(build_path(&outline), ink.colour(), 1.6))));
}

/// A legend's sample of `style`, 24 pixels wide.
pub(super) fn sample(scene: &mut Scene, (x, y): Pixel, style: Style) {
    if style.form == Form::Histogram {
        let outline =
            [(x + 4.0, y - 5.0), (x + 20.0, y - 5.0), (x + 20.0, y + 5.0), (x + 4.0, y + 5.0)];
        return area(scene, &outline, style.ink, 0.4);
    }
    if style.form.has_line() {
        line(scene, &[(x, y), (x + 24.0, y)], style);
    }
    if style.form.has_markers() {
        marker(scene, (x + 12.0, y), style);
    }
}

fn towards((x, y): Pixel, angle: f64, distance: f64) -> Pixel {
    (x + distance * angle.cos(), y + distance * angle.sin())
}

impl Form {
    pub(super) fn has_line(self) -> bool {
        matches!(self, Self::Line | Self::MarkedLine)
    }

    pub(super) fn has_markers(self) -> bool {
        matches!(self, Self::Markers | Self::MarkedLine | Self::Dots | Self::Crosses | Self::Rings)
    }
}
