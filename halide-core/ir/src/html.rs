//! A page on which each function, loop and branch can be folded away.

use crate::Module;

const STYLE: &str = "\
:root { color-scheme: light dark; }
body { font: 14px/1.5 monospace; }
summary, p { margin: 0; white-space: pre-wrap; }
summary { cursor: pointer; }
details > details, details > p { margin-left: 0.5em; padding-left: 1.5em; border-left: 1px solid #8884; }";

/// A whole page, which needs no script and no other file.
pub fn html(module: &Module) -> String {
    let title = escape(&format!(
        "{} ({})",
        module.target.triple,
        module.target.cpu.name()
    ));
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>\n\
         <style>\n{STYLE}\n</style>\n<h1>{title}</h1>\n"
    );
    for function in &module.functions {
        let text = function.to_string();
        // Everything is inside the first line, and the printer indents by two spaces.
        let depth_of = |(at, line): (usize, &str)| {
            usize::from(at > 0) + (line.len() - line.trim_start().len()) / 2
        };
        let depths: Vec<usize> = text.lines().enumerate().map(depth_of).chain([0]).collect();
        let mut open = Vec::new();
        for (line, depths) in text.lines().zip(depths.windows(2)) {
            let (line, depth, next) = (escape(line.trim_start()), depths[0], depths[1]);
            if next > depth {
                page += &format!("<details open><summary>{line}</summary>\n");
                open.push(depth);
            } else {
                page += &format!("<p>{line}</p>\n");
            }
            while open.pop_if(|depth| *depth >= next).is_some() {
                page += "</details>\n";
            }
        }
    }
    page + "</html>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
