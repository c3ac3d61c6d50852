//! Code in prebuilt archives relies on these layouts, so the numbers here must never change.

use halide_rt::runtime::{Bytes, Code, Dimension, Kernel, Part, RawBuffer, Runtime, Shape};
use std::mem::offset_of;
use std::ptr;

const WORD: usize = size_of::<usize>();

macro_rules! assert_offsets {
    ($structure:ty: $($field:ident $offset:expr),*) => {
        $(assert_eq!(offset_of!($structure, $field), $offset, stringify!($field));)*
    };
}

#[test]
fn no_field_has_moved() {
    assert_offsets!(Dimension: min 0, extent 8, stride 16);
    assert_offsets!(Part: kind 0, bits 8, text 16);
    assert_offsets!(Bytes: start 0, length WORD);
    assert_offsets!(Shape: grid 0, threads 24, shared_bytes 48);
    assert_offsets!(Code: state 0, needs WORD, forms 2 * WORD);
    assert_offsets!(Kernel: state 0, code WORD, name 2 * WORD, writes 3 * WORD, sizes 5 * WORD);
    assert_offsets!(Runtime: allocate 0, release WORD, parallel_for 2 * WORD, thread_count 3 * WORD,
        report 4 * WORD, recall 5 * WORD, remember 6 * WORD, allocate_mirror 7 * WORD,
        release_mirror 8 * WORD, use_on_host 9 * WORD, launch 10 * WORD, simulate 11 * WORD,
        profile 12 * WORD, deliver 13 * WORD, copy 14 * WORD, reorient 15 * WORD, divide 16 * WORD);

    let dims = [Dimension {
        min: 0,
        extent: 1,
        stride: 1,
    }];
    let buffer = RawBuffer::new(ptr::without_provenance_mut(64), &dims).spaced(-2, 4);
    #[repr(C)]
    struct Fields([usize; 4], [i64; 2]);
    // SAFETY: Four pointers can be read as four words, and the two numbers follow them.
    let Fields(words, spacing) = unsafe { std::mem::transmute::<RawBuffer, Fields>(buffer) };
    assert_eq!(words, [64, dims.as_ptr().addr(), 0, dims.as_ptr().addr()]);
    assert_eq!(spacing, [-2, 4]);
}

#[test]
fn code_has_as_many_forms_as_it_says() {
    let texts = ["ptx", "opencl", "", "later"];
    let forms = |second_word: usize| {
        let mut words = vec![0, second_word];
        words.extend(
            texts
                .iter()
                .flat_map(|text| [text.as_ptr().expose_provenance(), text.len()]),
        );
        // SAFETY: The words are laid out as a descriptor of up to four forms.
        [0, 1, 2, 3, 4].map(|api| unsafe { Code::form(words.as_ptr().cast(), api) })
    };
    // Archives of format 2 have all the needs, and nothing else, in that word.
    assert_eq!(forms(15), ["ptx", "opencl", "", "", ""].map(str::as_bytes));
    assert_eq!(
        forms(15 | 1 << 16),
        ["ptx", "opencl", "", "later", ""].map(str::as_bytes)
    );
}
