//! Tables for a terminal or for Markdown.

pub struct Table {
    title: String,
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &str, heading: &[&str]) -> Table {
        Table {
            title: title.to_owned(),
            rows: vec![heading.iter().map(|cell| cell.to_string()).collect()],
        }
    }

    pub fn push(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let row = [name.to_owned()].into_iter().chain(cells);
        self.rows.push(row.collect());
    }

    /// The first column is aligned left, and the others right.
    pub fn render(&self, markdown: bool) -> String {
        let width = |column: usize| {
            let lengths = self.rows.iter().map(|row| row[column].chars().count());
            lengths.fold(2, usize::max)
        };
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate();
            let cells = cells.map(|(column, (cell, &width))| match column {
                0 => format!("{cell:<width$}"),
                _ => format!("{cell:>width$}"),
            });
            match (cells.collect::<Vec<_>>(), markdown) {
                (cells, true) => format!("| {} |\n", cells.join(" | ")),
                (cells, false) => format!("{}\n", cells.join("   ")),
            }
        };
        let mut lines: Vec<_> = self.rows.iter().map(line).collect();
        if !markdown {
            return format!("{}\n{}", self.title, lines.concat());
        }
        let mut rule: Vec<_> = widths.iter().map(|n| "-".repeat(n - 1) + ":").collect();
        rule[0] = "-".repeat(widths[0]);
        lines.insert(1, line(&rule));
        format!("### {}\n\n{}", self.title, lines.concat())
    }
}

/// A figure to three significant digits, or to the unit if it has more.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 5.0) as usize;
    format!("{value:.decimals$}")
}

pub fn ratio(value: f64) -> String {
    format!("{value:.2}")
}
