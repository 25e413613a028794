//! Help, completions and colour.

use crate::support::*;

#[track_caller]
fn stdout(arguments: &[&str]) -> String {
    let run = webnnc(workspace(), arguments);
    assert_eq!(run.code, Some(0), "{arguments:?}: {run:?}");
    run.stdout
}

fn commands() -> Vec<String> {
    let help = stdout(&["--help"]);
    let lines =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(String::from).collect();
    assert!(names.iter().any(|name| name == "compile"), "{help}");
    names
}

#[test]
fn every_command_has_examples_whose_flags_exist() {
    for command in commands() {
        let help = stdout(&[&command, "--help"]);
        let help = help.replace("\\\n", "");
        let start = format!("  webnnc {command}");
        let examples: Vec<_> = help.lines().filter(|line| line.starts_with(&start)).collect();
        assert!(!examples.is_empty(), "{command} has no example");
        for example in examples {
            // Arguments are read in order, so a wrong one is reported before the help.
            let words = example.split_whitespace().skip(1).take_while(|word| !word.starts_with(['>', '#']));
            stdout(&words.chain(["--help"]).collect::<Vec<_>>());
        }
    }
}

#[test]
fn completions_name_every_command() {
    let commands = commands();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let phrases: Vec<_> = commands.iter().map(String::as_str).chain(["override-dim"]).collect();
        assert_mentions(&stdout(&["completions", shell]), &phrases);
    }
}

#[test]
fn no_color_turns_colour_off() {
    for arguments in [&["--help"][..], &["compile", "missing.onnx"], &["compile", "--unknown"]] {
        let is_coloured = |no_color| {
            let run = webnnc_with(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", no_color)], workspace(), arguments);
            (run.stdout + &run.stderr).contains('\u{1b}')
        };
        assert!(is_coloured("") && !is_coloured("1"), "{arguments:?}");
    }
}
