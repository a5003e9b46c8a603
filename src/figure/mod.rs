//! A figure as plain data, and its rendering as SVG or PDF.
//!
//! ```
//! use gengap::figure::{Axis, Figure, Panel, Series};
//!
//! let panel = Panel::new("Decay", Axis::linear("step"), Axis::log("loss"))
//!     .with(Series::line("training", [(0.0, 1.0), (1.0, 0.1), (2.0, 0.02)]));
//! assert!(Figure::new("decay", vec![panel]).to_svg().starts_with("<svg"));
//! ```

mod marks;
mod range;
mod svg;

pub(crate) use svg::labelled_picture;

use crate::base::error::{Error, Result};

/// Okabe and Ito's colours, which stay apart under the common kinds of colour blindness, less their
/// pale yellow. Four of Paul Tol's follow.
const PALETTE: [&str; 10] = [
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255",
    "#999933", "#44AA99",
];
/// How many colours [`Ink::Nth`] goes through.
pub const COLOURS: usize = PALETTE.len();

/// Panels in rows of up to three. All text is drawn as written.
#[derive(Clone, Debug, PartialEq)]
pub struct Figure {
    /// The stem of its file.
    pub name: String,
    /// From left to right, then downwards.
    pub panels: Vec<Panel>,
}

/// One pair of axes, and what is drawn on them.
#[derive(Clone, Debug, PartialEq)]
pub struct Panel {
    /// Drawn above it.
    pub title: String,
    /// The horizontal axis.
    pub x: Axis,
    /// The vertical axis.
    pub y: Axis,
    /// In the order that they are drawn.
    pub series: Vec<Series>,
}

/// One side of a panel.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// Drawn beside it.
    pub label: String,
    /// How values are spaced.
    pub scale: Scale,
    /// The ends, where they should not follow the data.
    pub start: Option<f64>,
    /// See [`Self::start`].
    pub end: Option<f64>,
    /// Values from here up are shaded, and labelled as vacuous.
    pub vacuous_from: Option<f64>,
}

/// How an axis spaces its values.
#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    /// Evenly.
    Linear,
    /// By their logarithms.
    Log,
    /// For the vertical axis only: a named row for each of the values 0, 1, …, from the top.
    Rows(Vec<String>),
}

/// Points that are not finite are left out, and break a line. A marker beyond an axis becomes an
/// arrowhead at its edge.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its entry in the legend; none if empty.
    pub label: String,
    /// In the order that a line joins them.
    pub points: Vec<Point>,
    /// How they are drawn.
    pub style: Style,
}

/// One point of a series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Along the horizontal axis.
    pub x: f64,
    /// Along the vertical axis.
    pub y: f64,
    /// Along `y`, or along `x` when `y` is a row. Drawn as whiskers on a marker, and as a band
    /// round one of a few bare lines.
    pub interval: Option<(f64, f64)>,
}

/// How a series is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    /// The kind of mark.
    pub form: Form,
    /// Its colour, and the shape of its markers.
    pub ink: Ink,
    /// The pattern of its line.
    pub dash: Dash,
    /// Whether its markers are outlines.
    pub hollow: bool,
}

/// The kinds of mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A line through the points.
    Line,
    /// A marker at each point.
    Markers,
    /// Both a line and markers.
    MarkedLine,
    /// Small markers, for a cloud of data.
    Dots,
    /// A cross for each point, whatever the ink.
    Crosses,
    /// A ring round each point, to single out markers of other series.
    Rings,
    /// Touching bars up from zero, centred on evenly spaced points.
    Histogram,
}

/// A colour with a marker shape of its own, so that the two say the same thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    /// For what was measured.
    Black,
    /// For what is only background.
    Grey,
    /// A colour of the palette, which repeats with other markers.
    Nth(usize),
}

/// The pattern of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dash {
    /// Unbroken.
    Solid,
    /// Long strokes.
    Dashed,
    /// Dots.
    Dotted,
}

impl Figure {
    /// A figure whose file will be `NAME.svg`.
    pub fn new(name: impl Into<String>, panels: Vec<Panel>) -> Self {
        Self { name: name.into(), panels }
    }

    /// A self-contained SVG document, which may also be placed inside HTML.
    pub fn to_svg(&self) -> String {
        svg::render(self)
    }

    /// A PDF document for a paper. Its first page has the whole figure, to fill a column if it has
    /// one panel and the page's width if it has several. Each of those then has a page of its own, to
    /// fill a column.
    pub fn to_pdf(&self) -> Result<Vec<u8>> {
        svg::render_pdf(self)
            .map_err(|problem| Error::Failed(format!("cannot draw {}.pdf: {problem}", self.name)))
    }
}

impl Panel {
    /// A panel with no series yet.
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, series: Vec::new() }
    }

    /// Adds one series.
    pub fn with(self, series: Series) -> Self {
        self.with_all([series])
    }

    /// Adds several.
    pub fn with_all(mut self, series: impl IntoIterator<Item = Series>) -> Self {
        self.series.extend(series);
        self
    }

    /// Whether there is no point to draw.
    pub fn is_empty(&self) -> bool {
        !self.series.iter().flat_map(|series| &series.points).any(Point::is_finite)
    }
}

impl Axis {
    fn new(label: impl Into<String>, scale: Scale) -> Self {
        Self { label: label.into(), scale, start: None, end: None, vacuous_from: None }
    }

    /// An evenly spaced axis.
    pub fn linear(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Linear)
    }

    /// A logarithmic axis.
    pub fn log(label: impl Into<String>) -> Self {
        Self::new(label, Scale::Log)
    }

    /// A vertical axis with a row for each name.
    pub fn rows(names: Vec<String>) -> Self {
        Self::new("", Scale::Rows(names))
    }

    /// Fixes the low end.
    pub fn starting_at(self, start: f64) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Fixes the high end.
    pub fn ending_at(self, end: f64) -> Self {
        Self { end: Some(end), ..self }
    }

    /// Shades the values from `value` up.
    pub fn vacuous_from(self, value: f64) -> Self {
        Self { vacuous_from: Some(value), ..self }
    }
}

impl Series {
    /// A series in solid black.
    pub fn new<P: Into<Point>>(
        form: Form,
        label: impl Into<String>,
        points: impl IntoIterator<Item = P>,
    ) -> Self {
        let style = Style { form, ink: Ink::Black, dash: Dash::Solid, hollow: false };
        Self { label: label.into(), points: points.into_iter().map(Into::into).collect(), style }
    }

    /// A [`Form::Line`].
    pub fn line<P: Into<Point>>(
        label: impl Into<String>,
        points: impl IntoIterator<Item = P>,
    ) -> Self {
        Self::new(Form::Line, label, points)
    }

    /// A series of [`Form::Markers`].
    pub fn markers<P: Into<Point>>(
        label: impl Into<String>,
        points: impl IntoIterator<Item = P>,
    ) -> Self {
        Self::new(Form::Markers, label, points)
    }

    /// A [`Form::MarkedLine`].
    pub fn marked_line<P: Into<Point>>(
        label: impl Into<String>,
        points: impl IntoIterator<Item = P>,
    ) -> Self {
        Self::new(Form::MarkedLine, label, points)
    }

    /// In another ink.
    pub fn ink(mut self, ink: Ink) -> Self {
        self.style.ink = ink;
        self
    }

    /// In colour `index` of the palette, which repeats with other markers.
    pub fn colour(self, index: usize) -> Self {
        self.ink(Ink::Nth(index))
    }

    /// With another pattern of line.
    pub fn dash(mut self, dash: Dash) -> Self {
        self.style.dash = dash;
        self
    }

    /// With its markers as outlines.
    pub fn hollow(mut self) -> Self {
        self.style.hollow = true;
        self
    }
}

impl Point {
    fn is_finite(&self) -> bool {
        self.x.is_finite() && self.y.is_finite()
    }
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, interval: None }
    }
}

impl Ink {
    fn colour(self) -> &'static str {
        match self {
            Self::Black => "#111111",
            Self::Grey => "#999999",
            Self::Nth(index) => PALETTE[index % PALETTE.len()],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn drawn(label: &str, y: Axis, values: &[f64]) -> String {
        let points = values.iter().enumerate().map(|(x, &y)| Point {
            x: x as f64,
            y,
            interval: Some((y / 2.0, y)),
        });
        let panel =
            Panel::new(label, Axis::linear(label), y).with(Series::marked_line(label, points));
        Figure::new("test", vec![panel]).to_svg()
    }

    #[test]
    fn text_is_neither_markup_nor_mathematics() {
        let svg = drawn("<b>$5 & \\$x^2$\u{1}", Axis::linear("y"), &[1.0, 2.0]);
        assert_eq!(svg.matches("&lt;b&gt;$5 &amp; \\$x^2$\u{fffd}<").count(), 3, "{svg}");
    }

    #[test]
    fn log_axes_reach_the_smallest_numbers() {
        assert!(drawn("tail", Axis::log("y"), &[1e-250, 1.0]).contains(">10⁻²⁰⁰<"));
    }

    #[test]
    fn the_vacuous_region_is_marked_only_when_in_view() {
        assert!(
            drawn("bound", Axis::log("y").vacuous_from(1.0), &[0.01, 30.0]).contains(">vacuous<")
        );
        assert!(
            !drawn("bound", Axis::log("y").vacuous_from(1.0), &[0.001, 0.01]).contains(">vacuous<")
        );
    }

    proptest! {
        #[test]
        fn any_numbers_give_a_small_finite_drawing(
            values in prop::collection::vec(
                prop_oneof![prop::num::f64::ANY, Just(1.0), Just(1.0 + 1e-15)],
                0..5,
            ),
            log: bool,
        ) {
            let svg = drawn("any", if log { Axis::log("y") } else { Axis::linear("y") }, &values);
            prop_assert!(
                !svg.contains("NaN") && !svg.contains("inf") && svg.len() < 20_000,
                "{svg}"
            );
        }
    }
}
