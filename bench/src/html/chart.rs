//! Line and bar charts, as inline SVG.

use super::axis::{Axis, Unit};
use super::{Text, each};

const LEFT: f64 = 76.0;
const RIGHT: f64 = 480.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;
const BELOW: f64 = BOTTOM + 18.0;
const VIEW: &str = "0 0 520 216";

/// A line of more points is drawn without dots.
const MAX_DOTS: usize = 32;
/// As many characters as fit below the bars.
const MAX_LETTERS: usize = 56;

pub struct Line {
    pub name: &'static str,
    /// Its class in the style sheet.
    pub ink: &'static str,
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
pub fn lines(title: &str, across: Unit, up: Unit, mut lines: Vec<Line>) -> String {
    lines.retain(|line| !line.points.is_empty());
    if lines.is_empty() {
        return String::new();
    }
    let points = || lines.iter().flat_map(|line| &line.points);
    let x_axis = Axis::covering(across, points().map(|point| point.0));
    let y_axis = Axis::covering(up, points().map(|point| point.1));
    let x = |value| LEFT + (RIGHT - LEFT) * x_axis.share(value);
    let labels = each(x_axis.labels(), |(tick, label)| label_below(x(tick), &label));
    let marks = each(&lines, |Line { name, ink, points }| {
        let place = |&(a, b): &(f64, f64)| format!("{:.1},{:.1}", x(a), height(&y_axis, b));
        let path = points.iter().map(place).collect::<Vec<_>>().join(" ");
        let dots = each(points.iter().filter(|_| points.len() <= MAX_DOTS), |point| {
            let (at, value) = (place(point), up.show(point.1));
            format!(
                "<circle r=3 transform=\"translate({at})\"><title>{name}: {value}</title></circle>"
            )
        });
        format!("<g class={ink}><polyline points=\"{path}\"/>{dots}</g>")
    });
    let legend = each(&lines, |Line { name, ink, .. }| format!("<span class={ink}>{name}</span>"));
    figure(title, &legend, &y_axis, &(labels + &marks))
}

pub fn bars(title: &str, unit: Unit, bars: &[Bar]) -> String {
    let Some(letters) = bars.iter().map(|bar| bar.label.len() + 1).max() else {
        return String::new();
    };
    let y_axis = Axis::covering(unit, bars.iter().map(|bar| bar.value));
    let slot = (RIGHT - LEFT) / bars.len() as f64;
    let width = (slot * 0.8).min(56.0);
    let label_every = (bars.len() * letters).div_ceil(MAX_LETTERS);
    let marks = each(bars.iter().enumerate(), |(index, bar)| {
        let middle = LEFT + slot * (index as f64 + 0.5);
        let (x, y) = (middle - width / 2.0, height(&y_axis, bar.value));
        let label = if index % label_every == 0 { &label_below(middle, &bar.label) } else { "" };
        format!(
            "<rect x={x:.1} y={y:.1} width={width:.1} height={:.1}><title>{}: {}</title></rect>{label}",
            BOTTOM - y,
            Text(&bar.name),
            unit.show(bar.value),
        )
    });
    figure(title, "", &y_axis, &marks)
}

fn figure(title: &str, legend: &str, y_axis: &Axis, marks: &str) -> String {
    let grid = each(y_axis.labels(), |(tick, label)| {
        let y = height(y_axis, tick);
        format!(
            "<path d=\"M{LEFT} {y:.1}H{RIGHT}\"/><text class=left x={LEFT} y={y:.1} dx=-8 dy=4>{label}</text>"
        )
    });
    format!(
        "<figure><figcaption><b>{title}</b>\n{legend}</figcaption>\
         <svg viewBox=\"{VIEW}\" role=img aria-label=\"{title}\">\n{grid}{marks}</svg></figure>\n"
    )
}

fn height(axis: &Axis, value: f64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * axis.share(value)
}

fn label_below(x: f64, label: &str) -> String {
    format!("<text x={x:.1} y={BELOW}>{}</text>", Text(label))
}
