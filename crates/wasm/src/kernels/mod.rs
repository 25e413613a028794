//! The kernels. Each is a description, which the device chooses, and what follows from it: its code, its
//! work, and the layout of its scratch memory.
//!
//! A kernel's work comes in units, such as rows or tiles. It is called with the address of its arguments,
//! a range of units, and the address of its thread's scratch memory, so any thread can take any units.

pub(crate) mod attention;
mod bytes;
mod element;
pub(crate) mod formula;
pub(crate) mod indexing;
pub(crate) mod lookup;
pub(crate) mod map;
mod math;
pub(crate) mod normalize;
pub(crate) mod pack;
pub(crate) mod panel;
mod processor;
pub(crate) mod product;
pub(crate) mod reduce;
pub(crate) mod select;
pub(crate) mod stencil;
mod tile;
pub(crate) mod transpose;
pub(crate) mod unpacked;
pub(crate) mod window;
mod work;

use std::cell::Cell;

use self::work::{Count, Work};
use crate::lang::*;

/// Where a kernel reports an index that is out of range: a flag, and eight bytes on, the index.
const FAULT: i32 = 16;

macro_rules! kernels {
    ($($module:ident::$kernel:ident),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Hash)]
        pub(crate) enum Kernel {
            $($kernel($module::$kernel)),*
        }

        $(impl From<$module::$kernel> for Kernel {
            fn from(kernel: $module::$kernel) -> Self {
                Self::$kernel(kernel)
            }
        })*

        impl Kernel {
            /// The family, for profiles and listings.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$kernel(_) => stringify!($kernel)),*
                }
            }

            fn write(&self, call: &Call) {
                match self {
                    $(Self::$kernel(kernel) => kernel.write(call)),*
                }
            }
        }
    };
}

kernels!(
    attention::Attention,
    indexing::CheckIndices,
    indexing::Gather,
    indexing::Iota,
    indexing::Scatter,
    lookup::Lookup,
    map::Map,
    normalize::Normalize,
    pack::Pack,
    product::Product,
    reduce::Reduce,
    select::Nonzero,
    select::Suppress,
    select::TopK,
    stencil::Stencil,
    transpose::Transpose,
    unpacked::Unpacked,
    window::Window,
);

/// An option that is NaN only makes a kernel differ from its twin.
impl Eq for Kernel {}

/// A module that exports each kernel under its index.
pub(crate) fn binary<'a>(simd: Simd, kernels: impl IntoIterator<Item = &'a Kernel>) -> Assembled {
    let body = |kernel: &'a Kernel| {
        move |[arguments, first, end, scratch]: [Val; 4]| {
            kernel.write(&Call { arguments, read: Cell::new(0), first, end, scratch })
        }
    };
    assemble(simd, kernels.into_iter().map(body))
}

/// What a kernel is called with.
pub(crate) struct Call {
    arguments: Val,
    read: Cell<i32>,
    first: Val,
    end: Val,
    scratch: Val,
}

impl Call {
    /// The next argument: an address, a count or a stride in bytes.
    fn argument(&self) -> Val {
        load(U32, self.arguments.at(self.read.replace(self.read.get() + 4)))
    }

    fn for_each_unit(&self, body: impl FnOnce(Val)) {
        range(self.first, self.end, body);
    }
}

/// A kernel's arguments by name, so that the device and the kernel cannot disagree about their order.
macro_rules! arguments {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name<T> {
            $($(#[$field_doc])* pub $field: T),*
        }

        impl<T> $name<T> {
            pub fn list(self) -> Vec<T> {
                vec![$(self.$field),*]
            }
        }

        impl $name<Val> {
            fn read(call: &Call) -> Self {
                Self { $($field: call.argument()),* }
            }
        }
    };
}
use arguments;
