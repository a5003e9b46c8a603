//! Lays out a figure's panels and legends. Kuva draws the axes and writes the SVG or PDF.

use kuva::backend::pdf::PdfBackend;
use kuva::backend::svg::SvgBackend;
use kuva::render::axis::add_axes_and_grid;
use kuva::render::layout::{AxisLabelOverlap, ComputedLayout, Layout};
use kuva::render::render::{Primitive, Scene, TextAnchor};
use kuva::render::theme::Theme;
use xxhash_rust::xxh3::xxh3_64;

use super::marks::{self, Pixel};
use super::range::{Mapping, Range, TICKS};
use super::{Figure, Form, Ink, Panel, Point, Scale, Series};

const FONT: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";
/// Kuva embeds this one.
const PDF_FONT: &str = "DejaVu Sans";
/// Shrunk to a column of 3.3 inches, a panel this wide has text of 8 points.
const COLUMN_WIDTH: f64 = 356.0;
const LEAST_PLOT_WIDTH: f64 = 170.0;
const TEXT_SIZE: u32 = 12;

const LINE: f64 = 17.0;
const PLOT_HEIGHT: f64 = 220.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = 20.0;
const TOP: f64 = 32.0;
const BOTTOM: f64 = 46.0;
/// With more lines than this in a panel, their bands would hide them.
const MOST_BANDS: usize = 6;
/// Longer labels lose their middle.
const LONGEST_LABEL: usize = 60;

pub(super) fn render(figure: &Figure) -> String {
    let (columns, plot_width) = match figure.panels.len() {
        0 | 1 => (1, 420.0),
        2 | 4 => (2, 340.0),
        _ if figure.panels.iter().any(|panel| left_margin(panel) > 2.0 * LEFT) => (2, 300.0),
        _ => (3, 270.0),
    };
    let width = widest_margin(&figure.panels) + plot_width + RIGHT;
    document(lay_out(&figure.name, &figure.panels, columns, width))
}

pub(super) fn render_pdf(figure: &Figure) -> Result<Vec<u8>, String> {
    let page = |panels: &[Panel]| {
        let width = COLUMN_WIDTH.max(widest_margin(panels) + LEAST_PLOT_WIDTH + RIGHT);
        let scene = lay_out(&figure.name, panels, panels.len().clamp(1, 2), width);
        Scene { font_family: Some(PDF_FONT.into()), ..scene }
    };
    let mut pages = vec![page(&figure.panels)];
    if figure.panels.len() > 1 {
        pages.extend(figure.panels.chunks(1).map(page));
    }
    PdfBackend::new().render_scenes(&pages)
}

fn widest_margin(panels: &[Panel]) -> f64 {
    panels.iter().map(left_margin).fold(LEFT, f64::max)
}

fn lay_out(name: &str, panels: &[Panel], columns: usize, panel_width: f64) -> Scene {
    let left = widest_margin(panels);
    let plot_width = panel_width - left - RIGHT;
    let mut scene = Scene::new(panel_width * columns as f64, 0.0);
    let shared = shared_legend(panels);
    let mut top = 0.0;
    let room = scene.width - LEFT;
    for (row, panels) in panels.chunks(columns).enumerate() {
        let height = TOP + panels.iter().map(plot_height).fold(0.0, f64::max) + BOTTOM;
        let row_legend =
            shared.as_ref().map_or_else(|| shared_legend(panels), |_| Some(Vec::new()));
        let mut legend_height = legend(
            &mut scene,
            row_legend.as_deref().unwrap_or_default(),
            (LEFT, top + height),
            room,
        );
        for (column, panel) in panels.iter().enumerate() {
            let transform = Some(format!("translate({},{top})", panel_width * column as f64));
            scene.add(Primitive::GroupStart { transform, title: None, extra_attrs: None });
            // Several figures may share one page, where ids must differ.
            let id = format!("plot-{:x}-{row}-{column}", xxh3_64(name.as_bytes()));
            Frame::new(panel, left, (panel_width, height)).draw(&mut scene, id);
            if row_legend.is_none() {
                let own = legend(
                    &mut scene,
                    &entries(panel),
                    (left - 30.0, height),
                    plot_width + 30.0 + RIGHT,
                );
                legend_height = legend_height.max(own);
            }
            scene.add(Primitive::GroupEnd);
        }
        top += height + legend_height;
    }

    scene.height = top + legend(&mut scene, &shared.unwrap_or_default(), (LEFT, top), room) + 6.0;
    scene
}

/// The picture at the address `source`, of this size in pixels, with a label for each of its equal
/// rows.
pub(crate) fn labelled_picture(
    source: &str,
    [width, height]: [u32; 2],
    labels: &[String],
) -> String {
    const SHOWN_WIDTH: f64 = 800.0;
    let left = labels.iter().map(|label| text_width(label)).fold(0.0, f64::max).ceil() + 18.0;
    let shown_height = (SHOWN_WIDTH * f64::from(height) / f64::from(width)).ceil();
    let mut scene = Scene::new(left + SHOWN_WIDTH, shown_height);
    for (row, label) in labels.iter().enumerate() {
        let middle = shown_height * (row as f64 + 0.5) / labels.len() as f64;
        scene.add(text(label, (left - 8.0, middle + 4.0), TextAnchor::End, Voice::Plain));
    }
    let image = format!(
        r#"<image x="{left}" width="{SHOWN_WIDTH}" height="{shown_height}" href="{source}"/>"#
    );
    document(scene).replacen("</svg>", &format!("{image}</svg>"), 1)
}

fn document(mut scene: Scene) -> String {
    scene.font_family = Some(FONT.into());
    scene.text_color = Some(Ink::Black.colour().into());
    // Kuva writes no view box, without which a page could not scale the figure.
    let opening = format!(
        r#"<svg viewBox="0 0 {} {}" role="img" stroke-linejoin="round""#,
        scene.width, scene.height
    );
    SvgBackend::new().render_scene(&scene).replacen("<svg", &opening, 1)
}

fn left_margin(panel: &Panel) -> f64 {
    match &panel.y.scale {
        Scale::Rows(names) => {
            names.iter().map(|name| text_width(name)).fold(0.0, f64::max).ceil() + 18.0
        }
        _ => LEFT,
    }
}

fn plot_height(panel: &Panel) -> f64 {
    match &panel.y.scale {
        Scale::Rows(names) => (22.0 * names.len() as f64).max(66.0),
        _ => PLOT_HEIGHT,
    }
}

/// A panel with its axes worked out.
struct Frame<'a> {
    panel: &'a Panel,
    x: Range,
    y: Range,
    layout: Layout,
    computed: ComputedLayout,
}

impl<'a> Frame<'a> {
    fn new(panel: &'a Panel, left: f64, (width, height): (f64, f64)) -> Self {
        let points = || panel.series.iter().flat_map(|series| &series.points);
        let (mut xs, mut ys): (Vec<f64>, Vec<f64>) =
            points().map(|point| (point.x, point.y)).unzip();
        let along = if matches!(panel.y.scale, Scale::Rows(_)) { &mut xs } else { &mut ys };
        // Two repeats give a very wide interval, which is cut off before it flattens the points.
        let reach = 2.0 * along.iter().fold(0.0, |reach, value| value.abs().max(reach));
        let ends = points().filter_map(|point| point.interval).flat_map(<[f64; 2]>::from);
        along.extend(ends.map(|end| end.clamp(-reach, reach)));
        let x = Range::new(&panel.x, &xs);
        let y = Range::new(&panel.y, &ys);
        let mut layout = Layout::new((1.0, 2.0), (1.0, 2.0))
            .with_width(width)
            .with_height(height)
            .with_force_margins(left, RIGHT)
            .with_force_margins_y(TOP, BOTTOM)
            .with_theme(Theme {
                grid_color: "#ECECEC".into(),
                axis_color: "#444444".into(),
                ..Theme::light()
            })
            .with_ticks(TICKS)
            .with_tick_size(TEXT_SIZE - 1)
            .with_x_label_overlap(AxisLabelOverlap::Thin)
            .with_x_tick_format(x.tick_format())
            .with_y_tick_format(y.tick_format())
            .with_x_axis_min(x.start)
            .with_x_axis_max(x.end)
            .with_y_axis_min(y.start)
            .with_y_axis_max(y.end);
        layout.log_x = x.mapping == Mapping::Log;
        layout.log_y = y.mapping == Mapping::Log;
        layout.x_tick_step = x.tick_step();
        layout.y_tick_step = y.tick_step();
        if let Scale::Rows(names) = &panel.y.scale {
            layout.y_categories = Some(names.iter().rev().map(|name| plain(name)).collect());
        }
        let mut computed = ComputedLayout::from_layout(&layout);
        computed.x_ticks = TICKS;
        computed.y_ticks = TICKS;
        Self { panel, x, y, layout, computed }
    }

    fn pixel(&self, x: f64, y: f64) -> Pixel {
        (self.computed.map_x(self.x.coordinate(x)), self.computed.map_y(self.y.coordinate(y)))
    }

    /// The plot's top left and bottom right.
    fn corners(&self) -> (Pixel, Pixel) {
        (
            (self.computed.margin_left, TOP),
            (self.computed.width - RIGHT, self.computed.height - BOTTOM),
        )
    }

    fn nearest_inside(&self, (x, y): Pixel) -> Pixel {
        let ((left, top), (right, bottom)) = self.corners();
        (x.clamp(left, right), y.clamp(top, bottom))
    }

    fn draw(&self, scene: &mut Scene, id: String) {
        let ((left, top), (right, bottom)) = self.corners();
        add_axes_and_grid(scene, &self.computed, &self.layout);
        self.draw_guides(scene);
        let middle = (left + right) / 2.0;
        scene.add(text(&self.panel.title, (middle, top - 11.0), TextAnchor::Middle, Voice::Title));
        scene.add(text(
            &self.panel.x.label,
            (middle, bottom + 35.0),
            TextAnchor::Middle,
            Voice::Plain,
        ));
        scene.add(text(
            &self.panel.y.label,
            (left - 53.0, (top + bottom) / 2.0),
            TextAnchor::Middle,
            Voice::Upright,
        ));

        let width = right - left;
        let height = bottom - top;
        let rectangle =
            format!(r#"<rect x="{left}" y="{top}" width="{width}" height="{height}"/>"#);
        scene.defs.push(format!(r#"<clipPath id="{id}">{rectangle}</clipPath>"#));
        scene.add(Primitive::ClipStart { x: left, y: top, width, height, id });
        self.panel.series.iter().for_each(|series| self.draw_strokes(scene, series));
        scene.add(Primitive::ClipEnd);
        let mut marked: Vec<&Series> =
            self.panel.series.iter().filter(|series| series.style.form.has_markers()).collect();
        // A cross is a warning, which no other marker may cover.
        marked.sort_by_key(|series| series.style.form == Form::Crosses);
        for series in marked {
            for point in series.points.iter().filter(|point| point.is_finite()) {
                let pixel = self.pixel(point.x, point.y);
                let inside = self.nearest_inside(pixel);
                if (inside.0 - pixel.0).hypot(inside.1 - pixel.1) < 0.01 {
                    marks::marker(scene, pixel, series.style);
                    continue;
                }
                marks::arrowhead(scene, inside, pixel, series.style.ink);
                // These say something of the point, which an arrowhead would not.
                if matches!(series.style.form, Form::Crosses | Form::Rings) {
                    marks::marker(scene, inside, series.style);
                }
            }
        }
    }

    /// The vacuous regions, and a rule along each row.
    fn draw_guides(&self, scene: &mut Scene) {
        let ((left, top), (right, bottom)) = self.corners();
        let edge = |value: f64| self.nearest_inside(self.pixel(value, value));
        let above = self.panel.y.vacuous_from.map(|value| (left, edge(value).1));
        let beside = self.panel.x.vacuous_from.map(|value| (edge(value).0, bottom));
        for (x, y) in above.into_iter().chain(beside).filter(|&(x, y)| x < right && y > top) {
            marks::area(scene, &[(x, y), (x, top), (right, top), (right, y)], Ink::Grey, 0.2);
            scene.add(text("vacuous", (right - 3.0, top + 10.0), TextAnchor::End, Voice::Quiet));
        }
        if let Mapping::Rows(count) = self.y.mapping {
            for (_, y) in (0..count).map(|row| self.pixel(1.0, row as f64)) {
                marks::area(
                    scene,
                    &[(left, y - 0.5), (right, y - 0.5), (right, y + 0.5), (left, y + 0.5)],
                    Ink::Grey,
                    0.2,
                );
            }
        }
    }

    /// Everything of `series` but its markers.
    fn draw_strokes(&self, scene: &mut Scene, series: &Series) {
        let style = series.style;
        for stretch in
            series.points.split(|point| !point.is_finite()).filter(|stretch| !stretch.is_empty())
        {
            let pixels: Vec<Pixel> =
                stretch.iter().map(|point| self.pixel(point.x, point.y)).collect();
            let intervals = stretch.iter().filter_map(|point| self.interval(point));
            if style.form.has_markers() {
                intervals.for_each(|(low, high)| marks::whisker(scene, low, high, style.ink));
            } else if let (lows, highs) = intervals.unzip::<_, _, Vec<_>, Vec<_>>()
                && !lows.is_empty()
                && self.panel.series.len() <= MOST_BANDS
            {
                marks::area(
                    scene,
                    &lows.into_iter().chain(highs.into_iter().rev()).collect::<Vec<_>>(),
                    style.ink,
                    0.18,
                );
            }
            if style.form.has_line() {
                marks::line(scene, &pixels, style);
            }
            if let (Form::Histogram, [first, second, ..]) = (style.form, &pixels[..]) {
                let half = (second.0 - first.0) / 2.0;
                let ground = self.pixel(1.0, 0.0).1;
                let bar = |&(x, y): &Pixel| {
                    [(x - half, ground), (x - half, y), (x + half, y), (x + half, ground)]
                };
                marks::area(
                    scene,
                    &pixels.iter().flat_map(bar).collect::<Vec<_>>(),
                    style.ink,
                    0.4,
                );
            }
        }
    }

    fn interval(&self, point: &Point) -> Option<(Pixel, Pixel)> {
        let (low, high) = point.interval.filter(|(low, high)| low < high)?;
        Some(match self.y.mapping {
            Mapping::Rows(_) => (self.pixel(low, point.y), self.pixel(high, point.y)),
            _ => (self.pixel(point.x, low), self.pixel(point.x, high)),
        })
    }
}

/// The first series of each label.
fn entries(panel: &Panel) -> Vec<&Series> {
    // A series with no points at all is a key to the others, and stays.
    let only_gaps =
        |series: &Series| !series.points.is_empty() && !series.points.iter().any(Point::is_finite);
    let mut entries: Vec<&Series> = Vec::new();
    for series in
        panel.series.iter().filter(|series| !series.label.is_empty() && !only_gaps(series))
    {
        if entries.iter().all(|entry| entry.label != series.label) {
            entries.push(series);
        }
    }
    entries
}

/// One panel's legend, if it serves all the others too.
fn shared_legend(panels: &[Panel]) -> Option<Vec<&Series>> {
    let each: Vec<_> = panels.iter().map(entries).collect();
    let fullest = each.iter().max_by_key(|entries| entries.len())?;
    let listed = |series: &&Series| {
        fullest.iter().any(|entry| (&entry.label, entry.style) == (&series.label, series.style))
    };
    each.iter().flatten().all(listed).then(|| fullest.clone())
}

/// Sets `entries` in lines of at most `room` pixels, and returns their height.
fn legend(scene: &mut Scene, entries: &[&Series], (left, top): Pixel, room: f64) -> f64 {
    let mut x = f64::INFINITY;
    let mut lines = 0.0;
    for entry in entries {
        let parts = wrapped(&entry.label, room - 29.0);
        let width = if parts.len() > 1 { room } else { 29.0 + text_width(&entry.label) };
        if x + width > left + room {
            x = left;
            lines += 1.0;
        }
        marks::sample(scene, (x, top + LINE * (lines - 0.5)), entry.style);
        for (index, part) in parts.iter().enumerate() {
            lines += f64::from(index > 0);
            let y = top + LINE * (lines - 0.5) + 4.0;
            scene.add(text(part, (x + 29.0, y), TextAnchor::Start, Voice::Plain));
        }
        x += width + 12.0;
    }
    LINE * lines
}

/// `label` in lines of at most `room` pixels, as far as it has commas and spaces to break at.
fn wrapped(label: &str, room: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in label.split_inclusive([',', ' ']) {
        match lines.last_mut() {
            Some(line) if text_width(line) + text_width(word) <= room => line.push_str(word),
            _ => lines.push(word.into()),
        }
    }
    lines
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Title,
    Plain,
    Upright,
    Quiet,
}

fn text(content: &str, (x, y): Pixel, anchor: TextAnchor, voice: Voice) -> Primitive {
    Primitive::Text {
        x,
        y,
        content: plain(content),
        size: if voice == Voice::Quiet { TEXT_SIZE - 2 } else { TEXT_SIZE },
        anchor,
        rotate: (voice == Voice::Upright).then_some(-90.0),
        bold: voice == Voice::Title,
        color: (voice == Voice::Quiet).then(|| "#555555".into()),
    }
}

/// An estimate for a wide font, since the reader's is not known.
fn text_width(content: &str) -> f64 {
    let width = |c: char| match c {
        ' ' | '\'' | '(' | ')' | ',' | '-' | '.' | 'f' | 'i' | 'j' | 'l' | 'r' | 't' => 4.3,
        'A'..='Z' | 'm' | 'w' => 9.8,
        // Chinese and the like, and pictures.
        '\u{2e80}'.. => 12.0,
        _ => 7.5,
    };
    content.chars().take(LONGEST_LABEL).map(width).sum()
}

/// `content` so that it is drawn as written: kuva reads `$…$` as mathematics, and XML cannot hold
/// control characters.
fn plain(content: &str) -> String {
    let legal = |c: char| {
        if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { '\u{fffd}' } else { c }
    };
    let mut characters: Vec<char> = content.chars().map(legal).collect();
    if characters.len() > LONGEST_LABEL {
        characters.splice(LONGEST_LABEL / 2 - 1..characters.len() - LONGEST_LABEL / 2, ['…']);
    }
    String::from_iter(characters).replace('$', "\\$")
}
