//! The tables and the plot of `docs/figures/peers.md`.

use crate::peers::{Contender, PeerCosts};
use crate::tables::{geometric_mean, markdown};

/// A library's name, and its costs under each contender.
pub type LibraryCosts = (&'static str, Vec<Option<PeerCosts>>);
/// From a library's costs and a contender's number.
type Cell = fn(&[Option<PeerCosts>], usize) -> Option<f64>;
type Figure = (&'static str, fn(&PeerCosts) -> Option<f64>);

const RUN: Figure = ("run time", |costs| costs.run);
const PLOTTED: [Figure; 5] = [
    ("size", |costs| Some(costs.bytes)),
    ("deflated", |costs| Some(costs.deflated)),
    RUN,
    ("link time", |costs| Some(costs.link)),
    ("peak memory", |costs| Some(costs.peak_memory)),
];
const OTHERS: [Figure; 2] = [
    ("dlopen", |costs| costs.load),
    ("throw", |costs| costs.throw),
];

fn ratio(costs: &[Option<PeerCosts>], contender: usize, (_, figure): Figure) -> Option<f64> {
    Some(figure(costs[contender].as_ref()?)? / figure(costs[0].as_ref()?)?)
}

fn mean(results: &[LibraryCosts], contender: usize, figure: Figure) -> Option<f64> {
    let ratios: Vec<_> = results
        .iter()
        .filter_map(|(_, costs)| ratio(costs, contender, figure))
        .collect();
    if ratios.is_empty() {
        None
    } else {
        Some(geometric_mean(&ratios))
    }
}

fn table(titles: Vec<String>, first: usize, row: impl Fn(usize) -> Vec<String>) -> String {
    let rows = Contender::ALL.iter().enumerate().skip(first);
    markdown(
        titles,
        rows.map(|(number, contender)| (contender.title().into(), row(number))),
    )
}

pub fn tables(results: &[LibraryCosts]) -> String {
    let cell = |value: Option<f64>| value.map_or("–".into(), |value| format!("{value:.2}"));
    let figures = || PLOTTED.into_iter().chain(OTHERS);
    let titles = figures()
        .map(|(title, _)| title.into())
        .chain(["libraries that work".into()])
        .collect();
    let means = table(titles, 1, |contender| {
        let working = results
            .iter()
            .filter(|(_, costs)| costs[contender].is_some())
            .count();
        figures()
            .map(|figure| cell(mean(results, contender, figure)))
            .chain([working.to_string()])
            .collect()
    });
    let each = |first, figure: Cell| {
        let names = results.iter().map(|(name, _)| name.to_string()).collect();
        table(names, first, |contender| {
            results
                .iter()
                .map(|(_, costs)| cell(figure(costs, contender)))
                .collect()
        })
    };
    let runs = each(1, |costs, contender| ratio(costs, contender, RUN));
    let links = each(0, |costs, contender| Some(costs[contender]?.link));
    format!("## Geometric means\n\n{means}## Run time\n\n{runs}## Link time, in seconds\n\n{links}")
}

/// One panel of bars for each figure, with a line at the baseline.
pub fn plot(results: &[LibraryCosts]) -> String {
    const LABELS: f64 = 165.0;
    const PANEL: f64 = 150.0;
    const LONGEST_BAR: f64 = 105.0;
    const ROW: usize = 24;
    let (width, height) = (
        LABELS + PANEL * PLOTTED.len() as f64,
        ROW * (Contender::ALL.len() + 1),
    );
    let text = |x: f64, y: usize, words: &str| format!("<text x='{x:.0}' y='{y}'>{words}</text>\n");
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    let contenders = || Contender::ALL.iter().enumerate().skip(1);
    svg.extend(contenders().map(|(row, contender)| text(6.0, row * ROW + 18, contender.title())));
    for (panel, figure) in PLOTTED.into_iter().enumerate() {
        let left = LABELS + PANEL * panel as f64;
        let bars: Vec<_> = contenders()
            .filter_map(|(row, who)| Some((row, who, mean(results, row, figure)?)))
            .collect();
        let scale = LONGEST_BAR / bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
        svg += &text(
            left,
            16,
            &format!("<tspan font-weight='bold'>{}</tspan>", figure.0),
        );
        for (row, contender, value) in bars {
            let colour = if contender.title().starts_with("sotrim") {
                "#2b7bba"
            } else {
                "#aaa"
            };
            let (top, length) = (row * ROW + 5, value * scale);
            svg += &format!(
                "<rect x='{left}' y='{top}' width='{length:.0}' height='16' fill='{colour}'/>\n"
            );
            svg += &text(left + LONGEST_BAR + 5.0, top + 13, &format!("{value:.2}"));
        }
        svg += &format!(
            "<path d='M{:.0} {ROW}V{}' stroke='black' stroke-dasharray='3'/>\n",
            left + scale,
            height - ROW
        );
    }
    svg + &text(
        LABELS,
        height - 6,
        "Lower is better. The dashed line is lld with the best options for each library.",
    ) + "</svg>\n"
}
