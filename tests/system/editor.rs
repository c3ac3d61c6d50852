//! Hover, completion and go-to-definition, from a real rust-analyzer.

use crate::project::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, thread};

const SOURCE: &str = "use halide_rt::prelude::*;

const GAIN: u16 = 3;

#[helper]
fn twice(level: u16) -> u16 { level * 2 }

#[pipeline]
pub fn blur(input: In<u8, 2>) -> Out<u16, 2> {
    let source = input.repeat_edge();
    let wide = |x, y| source(x, y) as u16;
    let rows = |x, y| {
        let centre = twice(wide(x, y));
        centre.saturating_add(wide(x + 1, y)) * GAIN
    };
    #[schedule]
    {
        rows.split(y, yo, yi, 8).parallel(yo);
        rows.vectorize(x, 16);
        wide.compute_at(rows, yo);
    }
    rows
}

#[kernel]
pub fn invert(level: u8) -> u8 { level.wrapping_neg() }

#[pipeline]
pub fn shift(input: In<u8, 1>) -> Out<u8, 1> {
    let moved = shapes::delay(input.repeat_edge());
    |x| moved(x) + shapes::LIFT
}
";

const LIBRARY: &str = "use halide_rt::prelude::*;
pub const LIFT: u8 = 7;
/// Moves a row to the right.
#[helper]
pub fn delay<T: Element>(row: Stage<T, 1>) -> Stage<T, 1> { |x| row(x - 1) }
";

/// It includes building the compiler, while other tests hold cargo's lock.
const PATIENCE: Duration = Duration::from_secs(3600);

struct Editor {
    server: Child,
    messages: Receiver<Value>,
    uri: String,
    text: String,
    serial: i32,
}

impl Editor {
    fn open(project: &Project) -> Editor {
        let (cargo, toolchain) = (project.cargo("check"), project.toolchain.as_ref().unwrap());
        let path = env::var_os("PATH").unwrap();
        let mut command = Command::new(toolchain.join("bin/rust-analyzer"));
        for (name, value) in cargo.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
            .env("CARGO", cargo.get_program())
            .env_remove("RUSTUP_TOOLCHAIN");
        command.env(
            "PATH",
            env::join_paths(
                [toolchain.join("bin")]
                    .into_iter()
                    .chain(env::split_paths(&path)),
            )
            .unwrap(),
        );
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ((sender, messages), mut output) = (
            mpsc::channel(),
            BufReader::new(server.stdout.take().unwrap()),
        );
        thread::spawn(move || {
            std::iter::from_fn(|| receive(&mut output)).try_for_each(|message| sender.send(message))
        });

        let root = format!("file://{}", project.root.display());
        let mut editor = Editor {
            server,
            messages,
            uri: format!("{root}/src/lib.rs"),
            text: SOURCE.to_owned(),
            serial: 0,
        };
        let options = json!({ "checkOnSave": false, "cachePriming": { "enable": false } });
        let capabilities = json!({ "experimental": { "serverStatusNotification": true } });
        editor.request("initialize", json!({ "rootUri": root, "capabilities": capabilities, "initializationOptions": options }));
        editor.send(json!({ "method": "initialized", "params": {} }));
        let status = editor.wait_for(|message| message["params"]["quiescent"] == true);
        assert_eq!(status["params"]["health"], "ok", "{status}");
        let document =
            json!({ "uri": editor.uri, "languageId": "rust", "version": 0, "text": SOURCE });
        editor.send(
            json!({ "method": "textDocument/didOpen", "params": { "textDocument": document } }),
        );
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        write!(
            self.server.stdin.as_mut().unwrap(),
            "Content-Length: {}\r\n\r\n{text}",
            text.len()
        )
        .unwrap();
    }

    fn wait_for(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        std::iter::repeat_with(|| self.messages.recv_timeout(PATIENCE).unwrap())
            .find(is_wanted)
            .unwrap()
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        const CONTENT_MODIFIED: i32 = -32801;
        loop {
            self.serial += 1;
            self.send(json!({ "id": self.serial, "method": method, "params": params }));
            let mut reply = self
                .wait_for(|message| message["id"] == self.serial && message["method"].is_null());
            if reply["error"]["code"] != CONTENT_MODIFIED {
                return reply["result"].take();
            }
        }
    }

    /// An edit that is not saved, and so is one that the build script has not seen.
    fn type_in(&mut self, old: &str, new: &str) {
        assert!(SOURCE.contains(old));
        (self.text, self.serial) = (SOURCE.replace(old, new), self.serial + 1);
        let params = json!({ "textDocument": { "uri": self.uri, "version": self.serial }, "contentChanges": [{ "text": self.text }] });
        self.send(json!({ "method": "textDocument/didChange", "params": params }));
    }

    /// Asks about the place of `│` in a piece of the text.
    fn ask(&mut self, method: &str, place: &str) -> Value {
        let offset =
            self.text.find(&place.replace('│', "")).expect(place) + place.find('│').unwrap();
        let lines = Vec::from_iter(self.text[..offset].split('\n'));
        let position =
            json!({ "line": lines.len() - 1, "character": lines[lines.len() - 1].len() });
        self.request(
            &format!("textDocument/{method}"),
            json!({ "textDocument": { "uri": self.uri }, "position": position }),
        )
    }

    #[track_caller]
    fn hover_has(&mut self, place: &str, part: &str) {
        assert_has(&self.ask("hover", place).to_string(), part);
    }

    #[track_caller]
    fn completes(&mut self, place: &str, word: &str) {
        let list = self.ask("completion", place);
        let words = Vec::from_iter(
            list["items"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|item| item["filterText"].as_str()),
        );
        assert!(
            words.contains(&word),
            "no `{word}` at `{place}` among {words:?}"
        );
    }

    #[track_caller]
    fn is_defined_by(&mut self, place: &str, line: &str) {
        let found = self.ask("definition", place);
        assert_eq!(found.as_array().map(Vec::len), Some(1), "{place}: {found}");
        let is_here = found[0]["uri"] == self.uri;
        let text = if is_here { &self.text } else { LIBRARY };
        let number = found[0]["range"]["start"]["line"].as_u64().expect(place);
        assert_has(text.lines().nth(number as usize).unwrap(), line);
    }

    #[track_caller]
    fn knows_the_body(&mut self) {
        self.hover_has("let cen│tre", "centre: u16");
        self.hover_has("let wi│de", "Stage<u16, 2>");
        self.hover_has(".paral│lel(yo)", "fn parallel");
        self.hover_has("level.wrapping│_neg", "fn wrapping_neg");
        self.is_defined_by("twi│ce(wide", "fn twice");
        self.is_defined_by("* GA│IN", "const GAIN");
        self.is_defined_by("twice(wi│de(x", "let wide");
        self.is_defined_by("ro│ws.split", "let rows");
        self.is_defined_by("ro│ws.vectorize", "let rows");
        self.completes("input.│", "mirror_image");
        self.completes("yi, 8).│", "vectorize");
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn receive(output: &mut impl BufRead) -> Option<Value> {
    let headers = output
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let length = headers
        .filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())
        .last()?;
    serde_json::from_reader(output.take(length)).ok()
}

#[test]
fn the_editor_works_in_algorithms_and_schedules_even_beside_an_error() {
    let mut project = Project::new("edited");
    let toolchain = env::var_os("HALIDE_OLDEST_RUST")
        .expect("HALIDE_OLDEST_RUST names a toolchain that has rust-analyzer");
    (project.toolchain, project.target) = (
        Some(PathBuf::from(toolchain)),
        lasting_folder("system-oldest"),
    );
    project.write("src/lib.rs", SOURCE);
    project.depend_on("shapes", LIBRARY);
    let mut editor = Editor::open(&project);
    editor.knows_the_body();
    editor.hover_has("shapes::de│lay", "Moves a row to the right.");
    editor.hover_has("let mo│ved", "Stage<u8, 1>");
    editor.is_defined_by("shapes::de│lay", "fn delay");
    editor.is_defined_by("shapes::LI│FT", "const LIFT");

    editor.type_in(
        "    rows\n}",
        "    let wrong: u8 = missing + 1.5;\n    rows\n}",
    );
    editor.knows_the_body();

    editor.type_in(
        "        centre.saturating_add",
        "        centre.\n        let unfinished = 1;\n        centre.saturating_add",
    );
    editor.completes("centre.│\n", "abs_diff");
    editor.knows_the_body();

    editor.type_in("wide.compute_at(rows, yo);", "wide.");
    editor.completes("wide.│\n", "compute_at");
    editor.knows_the_body();
}
