//! The manual's chart of speed-ups.

use super::figure;

const COLOURS: [&str; 2] = ["#2a6fdb", "#e08a1e"];
const LABELS: f64 = 170.0;
const PLOT: f64 = 480.0;
const ROW: f64 = 30.0;
const TOP: f64 = 40.0;

/// Two horizontal bars for each name, and a line where the peer is level. A ratio is NaN where the
/// peer failed, and shows a dash, as in the table.
pub fn bars(series: [&str; 2], rows: &[(String, [f64; 2])]) -> String {
    let unit = PLOT / rows.iter().flat_map(|(_, pair)| *pair).fold(1.0, f64::max);
    let (bottom, level) = (TOP + ROW * rows.len() as f64, LABELS + unit);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<path d="M{level:.1} {TOP}V{bottom}" stroke="#666" stroke-dasharray="3"/>
<text x="{level:.1}" y="{}" text-anchor="middle">ONNX Runtime Web</text>
"##,
        LABELS + PLOT + 60.0,
        bottom + 26.0,
        bottom + 16.0
    );
    for (index, (name, colour)) in series.iter().zip(COLOURS).enumerate() {
        let x = LABELS + 120.0 * index as f64;
        svg += &format!(
            "<rect x=\"{x}\" y=\"13\" width=\"11\" height=\"11\" fill=\"{colour}\"/><text x=\"{}\" y=\"23\">{name}</text>\n",
            x + 16.0
        );
    }
    for (index, (name, pair)) in rows.iter().enumerate() {
        let (top, name) = (TOP + ROW * index as f64, name.replace('&', "&amp;").replace('<', "&lt;"));
        svg +=
            &format!("<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{name}</text>\n", LABELS - 8.0, top + 16.0);
        for (y, ratio, colour) in [(top, pair[0], COLOURS[0]), (top + 12.0, pair[1], COLOURS[1])] {
            let (width, label) =
                if ratio.is_nan() { (0.0, figure(ratio)) } else { (ratio * unit, format!("{ratio:.2}×")) };
            svg += &format!(
                "<rect x=\"{LABELS}\" y=\"{y}\" width=\"{width:.1}\" height=\"11\" fill=\"{colour}\"/>"
            );
            svg += &format!(
                "<text x=\"{:.1}\" y=\"{}\" font-size=\"10\">{label}</text>\n",
                LABELS + width + 4.0,
                y + 9.0
            );
        }
    }
    svg + "</svg>\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_missing_ratio_is_a_dash_without_a_bar() {
        let svg = super::bars(["Run", "First result"], &[("model".into(), [f64::NAN, 2.0])]);
        assert!(!svg.contains("NaN"), "{svg}");
        for expected in [r#"y="40" width="0.0""#, ">–<", r#"y="52" width="480.0""#, ">2.00×<"] {
            assert!(svg.contains(expected), "{expected} is not in {svg}");
        }
    }
}
