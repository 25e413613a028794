//! The macros that turn one description of each operator into its type and its reflection.

/// An enum whose variants have WebNN spellings.
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name {
            $($variant),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),*
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                let found = Self::ALL.iter().find(|variant| variant.name() == word);
                found.copied().ok_or_else(|| $crate::error!("{word:?} is not one of {}", [$($word),*].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl $crate::op::Field for $name {
            fn to_arg(&self) -> $crate::op::Arg {
                $crate::op::Arg::Word(self.name().into())
            }

            fn from_arg(arg: $crate::op::Arg) -> $crate::Result<Self> {
                let $crate::op::Arg::Word(word) = arg else { $crate::bail!("expected a string") };
                word.parse()
            }

            fn hash_field(&self, state: &mut impl std::hash::Hasher) {
                std::hash::Hash::hash(self, state);
            }
        }
    )*};
}

macro_rules! camel_case {
    ($field:ident) => {
        const_format::map_ascii_case!(const_format::Case::Camel, stringify!($field))
    };
}

macro_rules! parameter {
    ($field:ident: $ty:ty, $place:ident) => {
        parameter!($field: $ty as Data, $place)
    };
    ($field:ident: $ty:ty as $role:ident, $place:ident) => {
        Parameter {
            name: camel_case!($field),
            place: Place::$place,
            is_operand: <$ty>::IS_OPERAND,
            role: Role::$role,
        }
    };
}

/// Each entry reads `Name = "webnnName": Traits (positional) [implied options] {options = default}`. A family
/// of operators with one signature has `Name<Kind>` instead, and takes its names from `Kind`. An operand
/// that is not plain data says so with `as Role`.
macro_rules! operators {
    ($(
        $(#[$doc:meta])*
        $op:ident $(<$kind:ident>)? $(= $webnn:literal)? $(: $($trait:ident),+)?
        ($($positional:ident: $positional_ty:ty $(as $role:ident)?),*)
        $([$($implied:ident: $implied_ty:ty),*])?
        {$($option:ident: $option_ty:ty = $default:expr),* $(,)?}
    )*) => {
        /// What a node computes: a leaf, one of WebNN's operators, or a composite.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Op {
            Leaf(Leaf),
            $($op($op)),*
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq)]
            pub struct $op {
                $(pub kind: $kind,)?
                $(pub $positional: $positional_ty,)*
                $($(pub $implied: $implied_ty,)*)?
                $(pub $option: $option_ty,)*
            }

            impl $op {
                const TRAITS: &[Trait] = &[$($(Trait::$trait),+)?];
                const PARAMETERS: &[Parameter] = &[
                    $(parameter!($positional: $positional_ty $(as $role)?, Positional),)*
                    $($(parameter!($implied: $implied_ty, ImpliedOption),)*)?
                    $(parameter!($option: $option_ty, Option),)*
                ];

                /// The operator with WebNN's default options.
                pub fn new(
                    $(kind: $kind,)? $($positional: $positional_ty,)* $($($implied: $implied_ty,)*)?
                ) -> Self {
                    Self { $(kind: kind as $kind,)? $($positional,)* $($($implied,)*)? $($option: $default,)* }
                }
            }

            impl From<$op> for Op {
                fn from(op: $op) -> Self {
                    Self::$op(op)
                }
            }
        )*

        /// Every WebNN operator's name and parameters.
        pub fn signatures() -> Vec<Signature> {
            let mut all = Vec::new();
            $(if !$op::TRAITS.contains(&Trait::Composite) {
                let signature = |name| Signature { name, parameters: $op::PARAMETERS };
                $(all.extend($kind::ALL.iter().map(|kind| signature(kind.name())));)?
                $(all.push(signature($webnn));)?
            })*
            all
        }

        impl Op {
            /// The name of the `MLGraphBuilder` method, or of the composite.
            pub fn name(&self) -> &'static str {
                match self {
                    Self::Leaf(leaf) => leaf.name(),
                    $(Self::$op(_op) => $($kind::name(_op.kind))? $($webnn)?,)*
                }
            }

            pub(super) fn has(&self, wanted: Trait) -> bool {
                match self {
                    Self::Leaf(_) => false,
                    $(Self::$op(_) => $op::TRAITS.contains(&wanted),)*
                }
            }

            pub(super) fn parameters(&self) -> &'static [Parameter] {
                match self {
                    Self::Leaf(_) => &[],
                    $(Self::$op(_) => $op::PARAMETERS,)*
                }
            }

            /// The positional arguments, then the options that differ from their defaults.
            pub fn arguments(&self) -> Vec<(Parameter, Arg)> {
                let (parameters, args) = match self {
                    Self::Leaf(_) => return Vec::new(),
                    $(Self::$op(op) => ($op::PARAMETERS, vec![
                        $(op.$positional.to_arg(),)*
                        $($(op.$implied.to_arg(),)*)?
                        $(unless_default(&op.$option, $default),)*
                    ]),)*
                };
                parameters.iter().copied().zip(args).filter(|(_, arg)| *arg != Arg::Absent).collect()
            }

            /// The reverse of [`Op::arguments`]. `argument` answers [`Arg::Absent`] for what was not given.
            pub fn from_arguments(name: &str, argument: &mut dyn FnMut(&str) -> Arg) -> Result<Self> {
                $(if $($kind::ALL.iter().any(|kind| kind.name() == name))? $(name == $webnn)? {
                    return Ok(Self::$op($op {
                        $(kind: name.parse::<$kind>()?,)?
                        $($positional: read(camel_case!($positional), argument, None)?,)*
                        $($($implied: read(camel_case!($implied), argument, None)?,)*)?
                        $($option: read(camel_case!($option), argument, Some($default))?,)*
                    }));
                })*
                bail!("WebNN has no operator {name:?}")
            }

            /// Visits each operand with its parameter's name.
            pub fn for_each_operand(&self, mut visit: impl FnMut(&'static str, Value)) {
                let visit: &mut dyn FnMut(&'static str, Value) = &mut visit;
                match self {
                    Self::Leaf(_) => {}
                    $(Self::$op(op) => {
                        $(op.$positional.operands(&mut |value| visit(camel_case!($positional), value));)*
                        $(op.$option.operands(&mut |value| visit(camel_case!($option), value));)*
                    })*
                }
            }

            /// Visits the operands in the order of [`Op::for_each_operand`].
            pub fn operands_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
                match self {
                    Self::Leaf(_) => {}
                    $(Self::$op(op) => {
                        $(op.$positional.operands_mut(visit);)*
                        $(op.$option.operands_mut(visit);)*
                    })*
                }
            }

            /// Visits every size in the arguments.
            pub fn dims_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
                match self {
                    Self::Leaf(leaf) => leaf.dims_mut(visit),
                    $(Self::$op(op) => {
                        $(op.$positional.dims_mut(visit);)*
                        $($(op.$implied.dims_mut(visit);)*)?
                        $(op.$option.dims_mut(visit);)*
                    })*
                }
            }
        }

        impl Hash for Op {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.name().hash(state);
                match self {
                    Self::Leaf(leaf) => leaf.hash(state),
                    $(Self::$op(op) => {
                        $(op.$positional.hash_field(state);)*
                        $($(op.$implied.hash_field(state);)*)?
                        $(op.$option.hash_field(state);)*
                    })*
                }
            }
        }
    };
}

pub(crate) use {camel_case, operators, parameter, words};
