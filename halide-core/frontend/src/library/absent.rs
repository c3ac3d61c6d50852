//! The parts of Rust that people reach for and a pipeline lacks, with the nearest thing that it has.

/// They need no `use`, so a path may start with one.
const ALWAYS_IN_SCOPE: [&str; 5] = ["Box", "String", "ToString", "i128", "u128"];

const NEAREST: [(&[&str], &str); 10] = [
    (
        &["Box", "Rc", "Arc", "Cow"],
        "hold the value itself, or a reference to it",
    ),
    (
        &["String", "ToString", "fmt"],
        "use a constant `&str`, or an array of bytes",
    ),
    (
        &["i128", "u128"],
        "use two 64-bit halves, with `overflowing_add`",
    ),
    (
        &["Cell", "RefCell", "Mutex", "RwLock", "atomic"],
        "pass a `&mut`, or update a stage",
    ),
    (
        &["OnceCell", "OnceLock", "LazyCell", "LazyLock"],
        "make the table a `const`, a stage or an input",
    ),
    (
        &["HashMap", "BTreeMap", "HashSet", "BTreeSet"],
        "use an array, or a stage with an update, indexed by the key",
    ),
    (
        &["VecDeque", "BinaryHeap", "LinkedList"],
        "use an array and a count",
    ),
    (
        &["transmute"],
        "use `to_bits`, `to_le_bytes` or their inverses",
    ),
    (&["ptr", "MaybeUninit"], "use an array and indices"),
    (
        &["simd", "arch", "thread"],
        "write scalar code, which the schedule vectorises and shares among threads",
    ),
];

/// Why a path that leaves the crate is refused, if it leads into `std`.
pub fn refusal<Name: AsRef<str>>(names: &[Name]) -> Option<String> {
    let names = Vec::from_iter(names.iter().map(Name::as_ref));
    let is_standard = match names[..] {
        [first, ..] if ALWAYS_IN_SCOPE.contains(&first) => true,
        [first, _, ..] => super::is_standard(first),
        _ => false,
    };
    let is_named = |absent: &[&str]| names.iter().any(|name| absent.contains(name));
    let nearest = NEAREST.iter().find(|(absent, _)| is_named(absent)).map_or(
        "write it as a `#[helper]`, or compute it outside and pass it as an argument",
        |(_, nearest)| nearest,
    );
    is_standard.then(|| format!("a pipeline cannot use `{}`: {nearest}", names.join("::")))
}
