//! Tests of the generated PTX. They need no GPU.

use regex_lite::Regex;

use crate::kernels::{TARGETS, stored};
use crate::ptx::Modules;

/// The opcodes of a module, such as `"min.NaN.f32"`, in order.
fn opcodes(text: &str) -> Vec<&str> {
    let instruction = Regex::new(r"(?m)(?:^|; )(?:@!?%?\w+ )?([a-z][\w.:]*)[ ;]").unwrap();
    instruction.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// What a probe does besides moving data.
fn work<'a>(modules: &'a Modules, pick: &str, dtype: &str) -> Vec<&'a str> {
    let all = opcodes(&modules[&format!("probe_{pick}_{dtype}")]);
    let is_addressing = |opcode: &str| opcode == "add.s64";
    let moves_data = |opcode: &str| {
        ["ld.", "st.", "mov.", "cvt.u", "cvt.s", "ret"]
            .iter()
            .any(|start| opcode.starts_with(start))
    };
    all.into_iter().filter(|opcode| !moves_data(opcode) && !is_addressing(opcode)).collect()
}

/// Each pick and its steps, where `?` stands for whether NaN wins.
const PICKS: [(&str, &[&str]); 6] = [
    ("minimum", &["min?"]),
    ("maximum", &["max?"]),
    ("fmin", &["min"]),
    ("fmax", &["max"]),
    ("clamp", &["max?", "min?"]),
    ("fclamp", &["min", "max"]),
];

fn spelled(steps: &[&str], nan: &str, dtype: &str) -> Vec<String> {
    steps.iter().map(|step| format!("{}.{dtype}", step.replace('?', nan))).collect()
}

#[test]
fn from_sm_80_each_step_of_a_float_pick_is_one_packed_instruction() {
    let modules = stored("sm_80").unwrap();
    for (dtype, packed) in [("f32", "f32"), ("f16", "f16x2"), ("bf16", "bf16x2")] {
        let kernel = opcodes(&modules[&format!("pick_{dtype}")]);
        for (pick, steps) in PICKS {
            let expected = spelled(steps, ".NaN", packed);
            assert_eq!(work(&modules, pick, dtype), expected, "{pick} of {dtype}");
            assert!(
                expected.iter().all(|opcode| kernel.contains(&opcode.as_str())),
                "pick_{dtype} lacks {expected:?}"
            );
        }
    }
}

#[test]
fn each_step_of_an_integer_pick_is_one_instruction() {
    for target in TARGETS {
        let modules = stored(target).unwrap();
        for dtype in ["s16", "u16", "s32", "u32", "s64", "u64"] {
            for (pick, steps) in PICKS {
                assert_eq!(
                    work(&modules, pick, dtype),
                    spelled(steps, "", dtype),
                    "{pick} of {dtype} on {target}"
                );
            }
        }
    }
}

#[test]
fn f64_picks_have_no_branch_and_with_f64_sums_need_no_fp64_unit() {
    for target in TARGETS {
        let modules = stored(target).unwrap();
        for (pick, _) in PICKS {
            assert!(
                !work(&modules, pick, "f64").iter().any(|opcode| opcode.starts_with("bra")),
                "{pick} on {target}"
            );
        }
        for (name, text) in modules.iter().filter(|(name, _)| {
            name.contains("f64")
                || ["extreme", "best", "wrapping", "exact"]
                    .iter()
                    .any(|kind| name.starts_with(kind))
        }) {
            assert_eq!(
                opcodes(text).into_iter().find(|opcode| opcode.contains(".f64")),
                None,
                "{name} on {target}"
            );
        }
    }
}

#[test]
fn on_sm_75_halves_go_through_the_f32_instructions_without_a_branch() {
    let modules = stored("sm_75").unwrap();
    for dtype in ["bf16", "f16"] {
        for (pick, steps) in PICKS {
            let work = work(&modules, pick, dtype);
            let choices =
                work.iter().filter(|opcode| ["min.f32", "max.f32"].contains(opcode)).count();
            assert_eq!(choices, 2 * steps.len(), "{pick} of {dtype}: {work:?}");
            assert!(
                !work.iter().any(|opcode| opcode.starts_with("bra")),
                "{pick} of {dtype}: {work:?}"
            );
        }
    }
}

#[test]
fn no_kernel_flushes_approximates_fuses_or_uses_the_stack() {
    // The driver may fuse an addition or multiplication that names no rounding.
    let unrounded = Regex::new(r"^(add|sub|mul|mad|div)(\.full)?\.b?f\d").unwrap();
    for target in TARGETS {
        for (name, text) in stored(target).unwrap() {
            assert!(!text.contains(".local"), "{name} on {target} uses the stack");
            // The sums of `f32` and narrower floats ask for one, to watch for NaN and infinity.
            let may_fuse = ["sum_f32", "sum_f16", "sum_bf16", "sum_narrow"]
                .contains(&name.trim_end_matches("_strided"));
            // Tallies ask for them in `f64`, where their errors are bounded.
            let is_tally = ["rough_", "fine_", "float_", "wide_", "one_shot_", "two_shots_"]
                .iter()
                .any(|kind| name.starts_with(kind));
            // The row functions' recipes name each of theirs.
            let is_recipe = name.starts_with("held_") || name.starts_with("streamed_");
            let (may_fuse, is_tally) = (may_fuse || is_recipe, is_tally || is_recipe);
            let opcodes = opcodes(&text);
            assert!(opcodes.contains(&"ret"), "{name} on {target} was not understood");
            for opcode in opcodes {
                let fuses = unrounded.is_match(opcode)
                    || (opcode.starts_with("fma")
                        && !if opcode.ends_with(".f64") { is_tally } else { may_fuse });
                assert!(
                    !fuses && !opcode.contains(".ftz") && !opcode.contains(".approx"),
                    "{name} on {target} has {opcode}"
                );
            }
        }
    }
}
