use webnnc_format::source::Source;
use webnnc_format::text::format;

use crate::{assert_fails, parse};

const UNTIDY: &str = r#"
# A licence.

webnn_graph   "g"  v2@quantized{ # why
inputs{x :f32[ dyn( "n",8 ),4 ] ;}   # after the block
      # About the constants.
consts{

  c:f32[]@scalar( 1.50 );   # kept as written



  w : f32[4,4];
}
nodes{[a,b]=split(x,splits = [2,2],axis=1,metadata={kind:"a # b"});y=concat(a, # first
b,axis=1);
# the end
}outputs{y a,b;}}
# Goodbye."#;

const TIDY: &str = r#"# A licence.

webnn_graph "g" v2 @quantized { # why
  inputs {
    x: f32[dyn("n", 8), 4];
  } # after the block

  # About the constants.
  consts {
    c: f32[] @scalar(1.50); # kept as written

    w: f32[4, 4];
  }

  nodes {
    [a, b] = split(x, splits=[2, 2], axis=1, metadata={kind: "a # b"});
    y = concat(a, # first
      b, axis=1);
    # the end
  }

  outputs { y a, b; }
}
# Goodbye.
"#;

fn formatted(text: &str) -> String {
    format(&Source::new("g.webnn", text)).unwrap()
}

#[test]
fn only_white_space_changes() {
    assert_eq!(formatted(UNTIDY), TIDY);
    assert_eq!(formatted(&format!("\u{feff}{}", UNTIDY.replace('\n', "\r\n"))), TIDY);
}

#[test]
fn a_comment_survives_anywhere() {
    let document = parse(TIDY).unwrap().document;
    let outside_strings = |at: usize| TIDY[..at].matches('"').count().is_multiple_of(2);
    for (at, _) in TIDY
        .match_indices(['(', ')', '[', ']', '{', '}', ';', ',', '='])
        .filter(|(at, _)| outside_strings(*at))
    {
        for comment in ["# note\n", "\n# note\n\n"] {
            let once = formatted(&format!("{}{comment}{}", &TIDY[..at], &TIDY[at..]));
            assert!(once.contains("# note\n"), "{once}");
            assert_eq!(parse(&once).unwrap().document, document);
            assert_eq!(formatted(&once), once);
        }
    }
}

#[test]
fn broken_text_is_not_formatted() {
    assert_fails(format(&Source::new("g.webnn", TIDY.replace("axis=1);", "axis=1;"))), "expected `,` or `)`");
}
