//! The comparison as a bar chart.

use crate::sections::Row;

const WIDTH: f64 = 720.0;
const LEFT: f64 = 140.0;
const TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 24.0;

/// An SVG with a bar for each workload and one for their mean.
pub fn draw(rows: &[Row], conditions: &str) -> String {
    let mut bars: Vec<_> = rows
        .iter()
        .map(|row| (&*row.workload, row.ratio()))
        .collect();
    bars.push(("geometric mean", Row::geometric_mean(rows)));
    let longest = bars.iter().fold(1.0f64, |longest, bar| longest.max(bar.1));
    let scale = (WIDTH - LEFT - 60.0) / longest;
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let text = |x: f64, y: f64, style: &str, words: &str| {
        let words = words.replace('&', "&amp;").replace('<', "&lt;");
        format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
    };

    let height = bottom + 32.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='13' fill='#222'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    let title = "Speed beside hand-tuned Halide (longer is faster)";
    svg += &text(16.0, 26.0, "font-size='16' font-weight='bold'", title);
    svg += &text(16.0, 46.0, "fill='#666'", conditions);
    for (place, (name, ratio)) in bars.into_iter().enumerate() {
        let (y, length) = (TOP + ROW_HEIGHT * place as f64, ratio * scale);
        let is_mean = place == rows.len();
        let colour = if is_mean { "#16406b" } else { "#5b9bd5" };
        svg += &format!(
            "<rect x='{LEFT}' y='{y}' width='{length:.1}' height='18' fill='{colour}'/>\n"
        );
        svg += &text(LEFT - 8.0, y + 14.0, "text-anchor='end'", name);
        let label = LEFT + length.max(scale) + 6.0;
        svg += &text(label, y + 14.0, "", &format!("{ratio:.2}×"));
    }
    let (parity, top) = (LEFT + scale, TOP - 6.0);
    svg += &format!("<path d='M{parity:.1} {top}V{bottom}' stroke='#222'/>\n");
    svg += &text(parity, bottom + 16.0, "text-anchor='middle'", "Halide 21");
    svg + "</svg>\n"
}
