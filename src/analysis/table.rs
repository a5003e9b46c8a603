//! A table, rendered for a terminal, or as HTML, CSV, Markdown or LaTeX. In each, text stays text.

use std::{fmt, io};

use minijinja::HtmlEscape;
use unicode_width::UnicodeWidthStr;

use crate::base::names::printable;

/// The terminal's width, in columns.
const WIDTH: usize = 100;

const LATEX: [(char, &str); 12] = [
    ('\\', r"\textbackslash{}"),
    ('~', r"\textasciitilde{}"),
    ('^', r"\textasciicircum{}"),
    ('<', "$<$"),
    ('>', "$>$"),
    ('|', "$|$"),
    ('±', r"$\pm$"),
    ('−', "$-$"),
    ('≤', r"$\le$"),
    ('δ', r"$\delta$"),
    ('τ', r"$\tau$"),
    ('…', r"\dots{}"),
];
/// The first line of a table in LaTeX, by which a file is known to be gengap's.
pub const LATEX_MARK: &str = "% Written by gengap.";

/// Rows of cells under optional titles. `to_string` lays it out for a terminal.
pub struct Table {
    columns: Vec<Heading>,
    lines: Vec<Line>,
}

struct Heading {
    title: Cell,
    /// Numbers are aligned to the right.
    holds_numbers: bool,
}

enum Line {
    Cells(Vec<Cell>),
    /// Only a terminal shows it, and it takes no part in the columns' widths.
    Paragraph(String),
}

/// A string, which may be anyone's text, or a value that gengap worked out.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    content: String,
    is_text: bool,
    /// Whether in HTML it links to the place on the page that has it for an id.
    is_link: bool,
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { content: text.as_ref().to_owned(), is_text: true, is_link: false }
    }
}

impl Cell {
    pub fn value(value: impl ToString) -> Self {
        Self { content: value.to_string(), is_text: false, is_link: false }
    }

    /// The id of a bound or a measure, which a page explains.
    pub fn link(id: &str) -> Self {
        Self { is_link: true, ..id.into() }
    }

    pub fn optional(value: Option<impl ToString>) -> Self {
        value.map(Self::value).unwrap_or_default()
    }

    /// Every digit of `number`, with an exponent where they would run on.
    pub fn exact(number: Option<f64>) -> Self {
        Self::optional(number.map(|number| format!("{number:?}")))
    }

    /// A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
    fn for_csv(&self) -> String {
        let is_formula =
            self.is_text && self.content.trim_start().starts_with(['=', '+', '-', '@']);
        format!("{}{}", if is_formula { "'" } else { "" }, self.content)
    }

    fn for_latex(&self) -> String {
        let escaped = |letter: char| match letter {
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{letter}"),
            '-' if !self.is_text => "$-$".into(),
            // After a row's end, these would be read as part of it.
            '[' | '*' => format!("{{{letter}}}"),
            _ => match LATEX.iter().find(|(special, _)| *special == letter) {
                Some((_, command)) => (*command).into(),
                None if letter.is_control() => " ".into(),
                // pdfLaTeX stops at a letter that it has no font for.
                None if letter > '\u{17f}' => format!("(U+{:04X})", letter as u32),
                None => letter.into(),
            },
        };
        self.content.chars().map(escaped).collect()
    }

    fn for_markdown(&self) -> String {
        let is_markup = |letter: char| letter.is_control() || "\\`*_[]<>&|!".contains(letter);
        let escaped = |letter| {
            if is_markup(letter) { format!("&#{};", letter as u32) } else { letter.into() }
        };
        self.content.chars().map(escaped).collect()
    }
}

impl Table {
    /// A table without titles. `alignment` has `<` or `>` for each column.
    pub fn new(alignment: &str) -> Self {
        Self::titled(alignment.chars().map(|side| if side == '>' { ">" } else { "" }))
    }

    /// A `>` before a title makes its column one of numbers.
    pub fn titled(titles: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let column = |title: &str| Heading {
            title: title.strip_prefix('>').unwrap_or(title).into(),
            holds_numbers: title.starts_with('>'),
        };
        Self {
            columns: titles.into_iter().map(|title| column(title.as_ref())).collect(),
            lines: Vec::new(),
        }
    }

    /// Adds a row. Cells that it lacks are blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let mut cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        cells.resize(self.columns.len(), Cell::default());
        self.lines.push(Line::Cells(cells));
    }

    /// Adds a paragraph for the terminal, whose lines start with `indent` spaces.
    pub fn text(&mut self, indent: usize, text: &str) {
        self.lines.push(Line::Paragraph(" ".repeat(indent) + &wrapped(&printable(text), indent)));
    }

    /// Whether it has neither a row nor a paragraph.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Leaves out the columns that are blank or `-` in every row.
    pub fn without_blank_columns(mut self) -> Self {
        for column in (0..self.columns.len()).rev() {
            if self.rows().all(|row| ["", "-"].contains(&row[column].content.as_str())) {
                self.columns.remove(column);
                for line in &mut self.lines {
                    if let Line::Cells(cells) = line {
                        cells.remove(column);
                    }
                }
            }
        }
        self
    }

    pub fn rows(&self) -> impl Iterator<Item = &[Cell]> {
        self.lines.iter().filter_map(|line| match line {
            Line::Cells(cells) => Some(cells.as_slice()),
            Line::Paragraph(_) => None,
        })
    }

    fn titles(&self) -> Vec<Cell> {
        self.columns.iter().map(|column| column.title.clone()).collect()
    }

    /// A `<table>`, whose columns of numbers have the class `number`.
    pub fn to_html(&self) -> String {
        let row = |tag: &str, cells: &[Cell]| {
            let cell = |(cell, column): (&Cell, &Heading)| {
                let class = if column.holds_numbers { r#" class="number""# } else { "" };
                let content = HtmlEscape(&cell.content);
                if cell.is_link {
                    format!(r##"<{tag}{class}><a href="#{content}">{content}</a></{tag}>"##)
                } else {
                    format!("<{tag}{class}>{content}</{tag}>")
                }
            };
            format!("<tr>{}</tr>", cells.iter().zip(&self.columns).map(cell).collect::<String>())
        };
        let body: String = self.rows().map(|cells| row("td", cells) + "\n").collect();
        format!("<table>\n<thead>{}</thead>\n{body}</table>", row("th", &self.titles()))
    }

    /// A `tabular` that shrinks to the line's width if it must, for which it needs `graphicx`.
    pub fn to_latex(&self) -> String {
        let cell = |(cell, column): (&Cell, &Heading)| {
            Cell { is_text: !column.holds_numbers, ..cell.clone() }.for_latex()
        };
        let line = |cells: Vec<String>| cells.join(" & ") + " \\\\\n";
        let titles = line(self.titles().iter().map(Cell::for_latex).collect());
        let body: String = self
            .rows()
            .map(|cells| line(cells.iter().zip(&self.columns).map(cell).collect()))
            .collect();
        let sides: String = self
            .columns
            .iter()
            .map(|column| if column.holds_numbers { 'r' } else { 'l' })
            .collect();
        let fitted = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}";
        format!(
            "{LATEX_MARK}\n{fitted}{{%\n\\begin{{tabular}}{{{sides}}}\n\\hline\n{titles}\\hline\n\
             {body}\\hline\n\\end{{tabular}}}}\n"
        )
    }

    /// As TensorBoard reads it.
    pub fn to_markdown(&self) -> String {
        let row = |cells: &[Cell]| {
            format!(
                "| {} |\n",
                cells.iter().map(Cell::for_markdown).collect::<Vec<_>>().join(" | ")
            )
        };
        let rule: String = self
            .columns
            .iter()
            .map(|column| if column.holds_numbers { "-:|" } else { "-|" })
            .collect();
        format!("{}|{rule}\n{}", row(&self.titles()), self.rows().map(row).collect::<String>())
    }

    /// Writes it as CSV, and then `more` rows, which a long sweep need not hold all at once.
    pub fn write_csv(
        &self,
        out: impl io::Write,
        more: impl IntoIterator<Item = Vec<Cell>>,
    ) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        for row in [self.titles()].into_iter().chain(self.rows().map(<[Cell]>::to_vec)).chain(more)
        {
            // The kind of an error tells a reader that has had enough from a full disk.
            writer.write_record(row.iter().map(Cell::for_csv)).map_err(|error| {
                match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                }
            })?;
        }
        writer.flush()
    }

    /// One row for a terminal. The last column wraps, and one of no width is left out.
    fn aligned(&self, cells: &[Cell], widths: &[usize]) -> String {
        let mut line = String::new();
        for (index, column) in
            self.columns.iter().enumerate().filter(|&(index, _)| widths[index] > 0)
        {
            let content = printable(&cells[index].content);
            let padding = " ".repeat(widths[index] - content.width());
            line += &if column.holds_numbers {
                format!("{padding}{content}  ")
            } else if index + 1 == widths.len() {
                wrapped(&content, line.width())
            } else {
                format!("{content}{padding}  ")
            };
        }
        line
    }
}

impl fmt::Display for Table {
    /// An empty table prints nothing, not even its titles.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let titles = self.titles();
        let mut widths = vec![0; titles.len()];
        for row in self.rows().chain([titles.as_slice()]) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = printable(&cell.content).width().max(*width);
            }
        }
        if !self.is_empty() && titles.iter().any(|title| !title.content.is_empty()) {
            writeln!(formatter, "{}", self.aligned(&titles, &widths).trim_end())?;
        }
        for line in &self.lines {
            match line {
                Line::Paragraph(text) => writeln!(formatter, "{}", text.trim_end())?,
                Line::Cells(cells) => {
                    writeln!(formatter, "{}", self.aligned(cells, &widths).trim_end())?
                }
            }
        }
        Ok(())
    }
}

/// `text`, which starts at column `indent`, broken between words to continue there.
fn wrapped(text: &str, indent: usize) -> String {
    let room = WIDTH.saturating_sub(indent).max(30);
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= room => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join(&format!("\n{}", " ".repeat(indent)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awkward() -> Table {
        let mut table = Table::titled(["name", ">gap", "blank"]);
        table.row([Cell::from("=A1 <b>|*\n"), Cell::exact(Some(-0.5))]);
        table.without_blank_columns()
    }

    #[test]
    fn text_stays_text_in_every_rendering() {
        assert_eq!(awkward().to_string(), "name          gap\n=A1 <b>|*\\n  -0.5\n");
        let row = "<tr><td>=A1 &lt;b&gt;|*\n</td><td class=\"number\">-0.5</td></tr>\n</table>";
        assert!(awkward().to_html().ends_with(row));
        assert_eq!(
            awkward().to_markdown(),
            "| name | gap |\n|-|-:|\n| =A1 &#60;b&#62;&#124;&#42;&#10; | -0.5 |\n"
        );
        let mut latex = Table::titled(["name", ">gap"]);
        latex.row([r"[a]_50%\x-漢", "-0.5 ± 1"]);
        assert!(
            latex.to_latex().contains(r"{[}a]\_50\%\textbackslash{}x-(U+6F22) & $-$0.5 $\pm$ 1 \\")
        );
        let mut csv = Vec::new();
        awkward().write_csv(&mut csv, [vec![Cell::from("-1"), Cell::value(-1)]]).unwrap();
        assert_eq!(String::from_utf8(csv).unwrap(), "name,gap\n\"'=A1 <b>|*\n\",-0.5\n'-1,-1\n");
    }

    #[test]
    fn a_terminal_goes_by_the_width_of_what_it_draws() {
        // Each of these two characters takes two columns, and an accent takes none.
        let mut table = Table::new("<>");
        table.row(["漢字", "1"]);
        table.row(["e\u{301}", "22"]);
        table.text(0, &["漢字"; 21].join(" "));
        let paragraph = ["漢字"; 20].join(" ");
        assert_eq!(table.to_string(), format!("漢字   1\ne\u{301}     22\n{paragraph}\n漢字\n"));
    }
}
