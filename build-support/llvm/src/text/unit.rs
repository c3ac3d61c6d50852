//! What the functions of one LLVM module share: globals, declarations and metadata.

use super::value::Name;
use super::{Tag, Ty, Value};
use halide_manifest::checksum;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// Metadata that every module has, ahead of the tags.
pub(super) const MOSTLY_TRUE: &str = "!0";
pub(super) const NEARLY_ALWAYS_TRUE: &str = "!1";
pub(super) const STREAMING: &str = "!2";
pub(super) const CACHE_LINE: &str = "!3";
const FIXED_METADATA: &str = r#"!0 = !{!"branch_weights", i32 15, i32 1}
!1 = !{!"branch_weights", i32 2000, i32 1}
!2 = !{i32 1}
!3 = !{i64 64}
!4 = !{!"buffers"}
"#;
/// Tags are types in LLVM's type-based alias analysis, all children of this node. Each takes two
/// nodes after it: the type, and the access to it that instructions name.
const TAG_ROOT: u32 = 4;

/// Above the number of any tag.
const FIRST_NODE: u32 = 1 << 24;

/// A node of metadata.
#[derive(Clone, Copy)]
pub struct Node(u32);

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "!{}", self.0)
    }
}

/// The text of one LLVM module, as it is being written.
pub struct Unit {
    /// The target's `size_t`.
    pub size: Ty,
    pub(super) llvm_major: u32,
    definitions: RefCell<String>,
    declarations: RefCell<BTreeSet<String>>,
    shared: RefCell<BTreeMap<String, Value>>,
    globals: Cell<u32>,
    tags: Cell<u32>,
    nodes: Cell<u32>,
}

impl Unit {
    /// `preamble` names the target and defines the attributes `#0`, which every function has.
    pub fn new(preamble: String, pointer_bits: u32, llvm_major: u32) -> Unit {
        Unit {
            size: Ty::int(pointer_bits),
            llvm_major,
            definitions: RefCell::new(preamble),
            declarations: RefCell::default(),
            shared: RefCell::default(),
            globals: Cell::new(0),
            tags: Cell::new(0),
            nodes: Cell::new(FIRST_NODE),
        }
    }

    pub fn finish(self) -> String {
        let mut text = self.definitions.take();
        text.extend(self.declarations.take());
        text.push_str(FIXED_METADATA);
        for tag in 0..self.tags.get() {
            let node = TAG_ROOT + 1 + 2 * tag;
            let _ = writeln!(text, "!{node} = !{{!\"b{tag}\", !{TAG_ROOT}, i64 0}}");
            let _ = writeln!(text, "!{} = !{{!{node}, !{node}, i64 0}}", node + 1);
        }
        text
    }

    /// A tag whose accesses overlap those of no other tag.
    pub fn tag(&self) -> Tag {
        let tag = self.tags.replace(self.tags.get() + 1);
        Tag(Some(TAG_ROOT + 2 + 2 * tag))
    }

    pub fn node(&self, definition: std::fmt::Arguments<'_>) -> Node {
        let node = Node(self.nodes.replace(self.nodes.get() + 1));
        self.define(&format!("{node} = {definition}\n"));
        node
    }

    /// Adds to the module's metadata of this name.
    pub fn name_node(&self, name: &str, node: Node) {
        self.define(&format!("!{name} = !{{{node}}}\n"));
    }

    /// The address of a global that is yet to be defined.
    pub fn global(&self) -> Value {
        Ty::POINTER.named(Name::Global(self.globals.replace(self.globals.get() + 1)))
    }

    /// The global known by `key`, which `define` makes the first time.
    pub fn shared(&self, key: &str, define: impl FnOnce() -> Value) -> Value {
        if let Some(&known) = self.shared.borrow().get(key) {
            return known;
        }
        let global = define();
        self.shared.borrow_mut().insert(key.to_owned(), global);
        global
    }

    /// The address of read-only data, which is given as a constant with its type.
    pub fn data(&self, constant: &str, align: u32) -> Value {
        let definition = format!("private unnamed_addr constant {constant}, align {align}\n");
        self.shared(&definition, || {
            let global = self.global();
            self.define(&format!("{} = {definition}", global.bare()));
            global
        })
    }

    /// The address of the bytes of `text`, with no zero after them.
    pub fn string(&self, text: impl AsRef<[u8]>) -> Value {
        self.data(&Self::bytes(text.as_ref()), 1)
    }

    /// The address of read-only bytes. They are named by a checksum, and the linker keeps one copy.
    pub fn merged(&self, bytes: &[u8], has_comdats: bool) -> Value {
        let global = Ty::POINTER.named(Name::Merged(checksum(bytes)));
        let symbol = global.bare().to_string();
        self.shared(&symbol, || {
            let bytes = Self::bytes(bytes);
            let mut definition = format!("{symbol} = linkonce_odr hidden constant {bytes}");
            if has_comdats {
                definition = format!("${} = comdat any\n{definition}, comdat", &symbol[1..]);
            }
            self.define(&format!("{definition}, align 1\n"));
            global
        })
    }

    /// The address of writable data, which starts as a constant that is given with its type.
    pub fn variable(&self, constant: &str) -> Value {
        let global = self.global();
        self.define(&format!("{} = internal global {constant}\n", global.bare()));
        global
    }

    pub fn bytes(bytes: &[u8]) -> String {
        format!("[{} x i8] c{}", bytes.len(), Self::quoted(bytes))
    }

    /// A string or a name in LLVM's quotes, where any byte may stand as `\XX`.
    pub fn quoted(text: impl AsRef<[u8]>) -> String {
        let mut quoted = String::from('"');
        for &byte in text.as_ref() {
            if (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte) {
                quoted.push(byte.into());
            } else {
                let _ = write!(quoted, "\\{byte:02X}");
            }
        }
        quoted + "\""
    }

    pub(super) fn define(&self, text: &str) {
        self.definitions.borrow_mut().push_str(text);
    }

    pub(super) fn declare(&self, declaration: String) {
        self.declarations.borrow_mut().insert(declaration);
    }
}
