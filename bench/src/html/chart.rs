//! Line and bar charts, as inline SVG.

use maud::{Markup, html};

use super::axis::{Axis, Unit};
use crate::output::escaped;

const LEFT: f64 = 76.0;
const RIGHT: f64 = 480.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;
const BELOW: f64 = BOTTOM + 18.0;
const VIEW: &str = "0 0 520 216";

/// A line of more points is drawn without dots.
const MAX_DOTS: usize = 32;
/// More labels below a line would overlap.
const MAX_LABELS: usize = 6;
/// As many characters as fit below the bars.
const MAX_LETTERS: usize = 56;

pub struct Line {
    pub name: &'static str,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub points: Vec<(f64, f64)>,
}

pub struct Bar {
    /// Below the bar, if there is room.
    pub label: String,
    /// Shown when the pointer rests on the bar.
    pub name: String,
    pub value: f64,
}

/// Empty if there is nothing to draw, as `bars` is.
pub fn lines(title: &str, across: Unit, up: Unit, mut lines: Vec<Line>) -> Markup {
    lines.retain(|line| !line.points.is_empty());
    if lines.is_empty() {
        return Markup::default();
    }
    let points = || lines.iter().flat_map(|line| &line.points);
    let x_axis = Axis::covering(across, points().map(|point| point.0));
    let y_axis = Axis::covering(up, points().map(|point| point.1));
    let x = |value| LEFT + (RIGHT - LEFT) * x_axis.share(value);
    let place = |&(a, b): &(f64, f64)| format!("{:.1},{:.1}", x(a), height(&y_axis, b));
    let label_every = x_axis.labels().count().div_ceil(MAX_LABELS);
    let marks = html! {
        @for (tick, label) in x_axis.labels().step_by(label_every) { (label_below(x(tick), &label)) }
        @for Line { name, class, points } in &lines {
            g class=(class) {
                polyline points=(Vec::from_iter(points.iter().map(place)).join(" ")) {}
                @for point in points.iter().filter(|_| points.len() <= MAX_DOTS || *class == "failure") {
                    circle r="3" transform={ "translate(" (place(point)) ")" } {
                        title { (name) ": " (up.show(point.1)) }
                    }
                }
            }
        }
    };
    // The spaces let a long legend wrap.
    let legend = html! { @for line in &lines { " " span class=(line.class) { (line.name) } } };
    figure(title, legend, &y_axis, marks)
}

pub fn bars(title: &str, unit: Unit, bars: &[Bar]) -> Markup {
    let Some(letters) = bars.iter().map(|bar| bar.label.len() + 1).max() else {
        return Markup::default();
    };
    let y_axis = Axis::covering(unit, bars.iter().map(|bar| bar.value));
    let slot = (RIGHT - LEFT) / bars.len() as f64;
    let width = (slot * 0.8).min(56.0);
    let label_every = (bars.len() * letters).div_ceil(MAX_LETTERS);
    let marks = html! {
        @for (index, bar) in bars.iter().enumerate() {
            @let middle = LEFT + slot * (index as f64 + 0.5);
            @let (x, y) = (middle - width / 2.0, height(&y_axis, bar.value));
            rect x=(tenths(x)) y=(tenths(y)) width=(tenths(width)) height=(tenths(BOTTOM - y)) {
                title { (escaped(&bar.name)) ": " (unit.show(bar.value)) }
            }
            @if index % label_every == 0 { (label_below(middle, &bar.label)) }
        }
    };
    figure(title, Markup::default(), &y_axis, marks)
}

fn figure(title: &str, legend: Markup, y_axis: &Axis, marks: Markup) -> Markup {
    html! {
        figure {
            figcaption { b { (title) } (legend) }
            svg viewBox=(VIEW) role="img" aria-label=(title) {
                @for (tick, label) in y_axis.labels() {
                    @let y = tenths(height(y_axis, tick));
                    path d=(format!("M{LEFT} {y}H{RIGHT}")) {}
                    text.left x=(LEFT) y=(y) dx="-8" dy="4" { (label) }
                }
                (marks)
            }
        }
    }
}

fn height(axis: &Axis, value: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * axis.share(value)
}

fn label_below(x: f64, label: &str) -> Markup {
    html! { text x=(tenths(x)) y=(BELOW) { (label) } }
}

fn tenths(coordinate: f64) -> String {
    format!("{coordinate:.1}")
}
