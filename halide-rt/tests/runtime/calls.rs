use crate::fake::call;
use halide_rt::runtime::{self, Argument, CpuLevel, RawBuffer, RawRegion, Runtime, argument};
use halide_rt::{ErrorKind, Region};

#[test]
fn a_report_becomes_the_error() {
    let values = [
        (1, -3i64 as u64),
        (2, u64::MAX),
        (3, 0.1f32.to_bits().into()),
        (4, (-2.5f64).to_bits()),
        (5, 1),
    ];
    let error = call(|table| table.fail(-27, "größe: ", &values)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Precondition);
    assert_eq!(
        error.to_string(),
        "größe: -3184467440737095516150.1-2.5true"
    );
}

#[test]
fn the_first_report_wins() {
    let error = call(|table| {
        table
            .fail(-4, "first", &[])
            .min(table.fail(-6, "second", &[]))
    });
    assert_eq!(format!("{:?}", error.unwrap_err()), "OutOfBounds: first");
}

#[test]
fn a_failure_with_no_report_names_the_pipeline() {
    let error = call(|_| -99).unwrap_err();
    assert_eq!(format!("{error:?}"), "Other: fake: failed with code -99");
}

/// Needs its one-dimensional output's region, grown by one on each side.
unsafe extern "C" fn grow(_: *const Runtime, arguments: *const Argument) -> i32 {
    // SAFETY: The arguments are the output and room for two bounds.
    unsafe {
        let [output, bounds] = *arguments.cast::<[&RawBuffer; 2]>();
        let dim = *output.dims;
        *bounds.host.cast() = [dim.min - 1, dim.extent + 2];
    }
    0
}

#[test]
fn required_regions_are_read_back_and_checked() {
    let required = |output: Region<1>| {
        let output = RawRegion::new("grow", output)?;
        // SAFETY: These are the arguments that `grow` takes.
        unsafe { runtime::required("grow", grow, &[argument(&output.buffer())], 1) }?.take::<1>()
    };
    assert_eq!(required(Region::new([4])), Region::try_new([-1], [6]));
    for min in [i32::MIN, i32::MAX - 3] {
        let error = required(Region::new([4]).with_min([min])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Overflow);
    }
}

#[test]
fn the_highest_allowed_level_is_selected() {
    extern "C" fn level<const L: i32>(_: *const Runtime, _: *const Argument) -> i32 {
        L
    }
    let entries: [(_, runtime::Entry); _] = [
        (CpuLevel::X86V3, level::<1>),
        (CpuLevel::X86V4, level::<2>),
        (CpuLevel::Baseline, level::<0>),
    ];
    let entry = runtime::select("levels", &entries).unwrap();
    // SAFETY: It ignores its arguments.
    let selected = unsafe { entry(std::ptr::null(), std::ptr::null()) };
    assert_eq!(CpuLevel::ALL[selected as usize], runtime::cpu_level());
    let error = runtime::select("levels", &[]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}
