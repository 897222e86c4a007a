// Names that proto3 allows, but with which the code that protoc writes for Python or C++ fails or cannot be used.

const PYTHON_KEYWORDS = `and as assert async await break class continue def del elif else except finally for from global
  if import in is lambda nonlocal not or pass raise return try while with yield`;

const CPP_KEYWORDS = `alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t co_await
  co_return co_yield compl concept const const_cast consteval constexpr constinit decltype default delete do double
  dynamic_cast enum explicit export extern false float friend goto inline int long mutable namespace new noexcept not_eq
  nullptr operator or_eq private protected public register reinterpret_cast requires short signed sizeof static
  static_assert static_cast struct switch template this thread_local throw true typedef typeid typename typeof union
  unsigned using virtual void volatile wchar_t xor xor_eq`;

const C_MACROS = `alloca errno i386 linux offsetof sched_priority stderr stdin stdout unix va_arg va_copy va_end va_start`;

/** Members of every C++ message, the types that it names without a namespace, and Python's first argument. */
const MESSAGE_MEMBERS = `default_instance descriptor internal_default_instance int32_t int64_t self size_t uint8_t uint32_t
  uint64_t`;

/** Namespaces that generated code uses, and what a `.proto` file would read as something other than a type's name. */
const PROTOBUF_PACKAGES = `bytes esperanto extend extensions fixed32 fixed64 google group grpc int32 int64 map message
  node_modules oneof option optional repeated required reserved sfixed32 sfixed64 sint32 sint64 std stream string uint32
  uint64`;

/** Modules of Python's standard library, which would be found first, and that a fleet might name one of its own. */
const PYTHON_MODULES = `abc array ast calendar cmd code codecs collections concurrent copy csv datetime decimal email gc
  html http inspect io json keyword locale logging mailbox math numbers os parser platform profile queue random re
  resource sched secrets select selectors signal site socket ssl stat statistics sys syslog test threading time token
  trace turtle types typing uuid warnings wave xml`;

/** Functions of the C library, beside which there can be no namespace of the same name. */
const C_FUNCTIONS = `abort access alarm bind clock close connect div exit exp floor fork free gamma index kill link listen log
  open pause pipe poll read remove rename round send shutdown sleep sync system times timezone wait write`;

const TYPE_WORDS = `Clear CopyFrom DESCRIPTOR EOF False GetCachedSize GetDescriptor GetMetadata GetReflection INFINITY
  InternalSwap IsInitialized MergeFrom NAN NULL New None Swap True`;

/** C++ defines `NAME_MAX` for an enum called `NAME`, and so does the C library. */
const LIMITED_TYPES = `CHAR INT LINE LINK LONG NAME PATH RAND SIZE`;

/** Types inside the C++ class of every service, which neither that nor its methods can be named after. */
const SERVICE_MEMBERS = `AsyncService CallbackService ExperimentalCallbackService SplitStreamedService StreamedService
  StreamedUnaryService`;

const RPC_WORDS = `EOF False INFINITY NAN NULL None Service Stub StubInterface True`;

/** Macros of the C library that an enum's name and a member's could spell. */
const VALUE_MACROS = `BIG_ENDIAN BYTE_ORDER CHAR_BIT CHAR_MAX CHAR_MIN CLOCK_BOOTTIME CLOCK_MONOTONIC CLOCK_REALTIME CLOCK_TAI
  EXIT_FAILURE EXIT_SUCCESS INT_MAX INT_MIN LINE_MAX LINK_MAX LITTLE_ENDIAN LOCK_READ LOCK_WRITE LONG_MAX LONG_MIN NAME_MAX
  PATH_MAX RAND_MAX SCHED_BATCH SCHED_DEADLINE SCHED_FIFO SCHED_IDLE SCHED_OTHER SCHED_RR SEEK_CUR SEEK_DATA SEEK_END
  SEEK_HOLE SEEK_SET SIG_BLOCK SIZE_MAX SIZE_WIDTH TIME_UTC`;

const words = (...lists: string[]): ReadonlySet<string> => new Set(lists.join(' ').split(/\s+/));
const KEYWORDS = [PYTHON_KEYWORDS, CPP_KEYWORDS, C_MACROS];

export const RESERVED = {
  field: words(...KEYWORDS, MESSAGE_MEMBERS),
  /** For any part of a package's name. */
  package: words(...KEYWORDS, PROTOBUF_PACKAGES),
  /** For its first part as well. */
  root: words(PYTHON_MODULES, C_FUNCTIONS),
  type: words(TYPE_WORDS, LIMITED_TYPES, SERVICE_MEMBERS),
  rpc: words(RPC_WORDS, SERVICE_MEMBERS),
  value: words(VALUE_MACROS),
} as const;
