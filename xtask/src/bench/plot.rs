//! An SVG of our lead over the best peer: a line for each operation, and a dot for each size.

use std::fmt::Write;

use anyhow::Result;

use super::table::Row;

const LINE: usize = 26;

fn x(ratio: f64) -> f64 {
    300.0 + 140.0 * ratio.clamp(0.5, 8.0).log2()
}

pub fn leads(rows: &[Row]) -> Result<String> {
    let name = |row: &Row| row.case.split('/').next().unwrap_or_default().to_owned();
    let operations = Vec::from_iter(rows.chunk_by(|a, b| name(a) == name(b)));
    let bottom = LINE * (operations.len() + 1);
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 {}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="18">The best peer's time over Lockstep's. Larger dots are longer messages.</text>
"#,
        bottom + 2 * LINE
    );
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0] {
        let (x, shade) = (x(ratio), if ratio == 1.0 { "black" } else { "lightgray" });
        writeln!(svg, r#"<path d="M{x} {LINE}V{}" stroke="{shade}"/>"#, bottom + LINE / 2)?;
        writeln!(svg, r#"<text x="{x}" y="{}" text-anchor="middle">{ratio}×</text>"#, bottom + 30)?;
    }
    for (y, sizes) in (2 * LINE..).step_by(LINE).zip(operations) {
        writeln!(svg, r#"<text x="10" y="{}">{}</text>"#, y + 4, name(&sizes[0]))?;
        for (radius, row) in (3..).zip(sizes) {
            let (x, colour) = (x(row.ratio()), if row.ratio() < 1.0 { "firebrick" } else { "steelblue" });
            writeln!(
                svg,
                r#"<circle cx="{x:.0}" cy="{y}" r="{radius}" fill="{colour}" fill-opacity="0.5"/>"#
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
