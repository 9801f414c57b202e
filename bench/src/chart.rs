//! The results as an SVG chart: a bar for each target against a peer, on a logarithmic scale.

use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

use crate::row::{Measured, TENTER, Target};
use crate::table::figure;

const WIDTH: f64 = 960.0;
const TOP: f64 = 64.0;
const STEP: f64 = 24.0;
/// The plot's left and right edges.
const PLOT: (f64, f64) = (470.0, 890.0);
/// A ratio beyond these is drawn at the edge, and labelled with its true value.
const TICKS: [f64; 9] = [0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];

struct Bar {
    label: String,
    ratio: f64,
    target: f64,
    holds: bool,
}

pub fn draw(results: &[Measured]) -> Document {
    let bars: Vec<Bar> = results.iter().flat_map(bars).collect();
    let bottom: f64 = TOP + STEP * bars.len() as f64;
    let mut chart: Document = Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, bottom + 12.0))
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"));
    let title: &str =
        "The peer's cost over Tenter's. Above 1x, Tenter is ahead. A black mark is the target; orange misses it.";
    chart.append(text(title, WIDTH / 2.0, 24.0, "middle").set("font-size", 14));
    for tick in TICKS {
        chart.append(upright(x(tick), TOP - 6.0, bottom, if tick == 1.0 { "#666" } else { "#ddd" }));
        chart.append(text(&format!("{tick}x"), x(tick), TOP - 12.0, "middle"));
    }
    for (index, bar) in bars.iter().enumerate() {
        let top: f64 = TOP + STEP * index as f64;
        let (left, right): (f64, f64) = (x(bar.ratio.min(1.0)), x(bar.ratio.max(1.0)));
        let shape: Rectangle = Rectangle::new().set("x", left).set("y", top + 4.0).set("width", right - left);
        chart.append(shape.set("height", STEP - 8.0).set("fill", if bar.holds { "#3b7dbf" } else { "#e08a2e" }));
        chart.append(upright(x(bar.target), top + 2.0, top + STEP - 2.0, "black").set("stroke-width", 2));
        chart.append(text(&bar.label, PLOT.0 - 10.0, top + 16.0, "end"));
        chart.append(text(&format!("{}x", figure(bar.ratio)), WIDTH - 12.0, top + 16.0, "end"));
    }
    chart
}

fn bars(measured: &Measured) -> impl Iterator<Item = Bar> {
    measured.row.targets.iter().filter_map(|&target| match target {
        Target::Versus { other, ratio } if !other.starts_with(TENTER) => Some(Bar {
            label: format!("{}: {other}", measured.row.title),
            ratio: measured.ratio(other),
            target: ratio,
            holds: measured.holds(target),
        }),
        _ => None,
    })
}

fn x(ratio: f64) -> f64 {
    let (least, most): (f64, f64) = (TICKS[0], TICKS[TICKS.len() - 1]);
    (PLOT.0 + (PLOT.1 - PLOT.0) * (ratio.clamp(least, most) / least).log(most / least)).round()
}

fn text(content: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(content).set("x", x).set("y", y).set("text-anchor", anchor)
}

fn upright(x: f64, top: f64, bottom: f64, colour: &str) -> Line {
    Line::new().set("x1", x).set("x2", x).set("y1", top).set("y2", bottom).set("stroke", colour)
}
