project(
  'souk',
  'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSOUK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wformat-security',
  '-fstack-protector-strong',
  language: 'c',
)

# The emulator is optimised again as it is linked, which takes 20 s and saves a tenth of its time.
# The libraries that it spends that time in carry both forms of their code, and other programs link
# the ordinary one.
lto_args = []
lto_link_args = []
if (
  cc.get_id() == 'gcc'
  and get_option('optimization') not in ['0', 'g']
  and get_option('b_sanitize') == 'none'
  and not get_option('b_lto')
  and not ' '.join(get_option('c_args')).contains('-flto')
)
  add_project_link_arguments('-fno-lto', language: ['c', 'cpp'])
  lto_args = ['-flto', '-ffat-lto-objects']
  # Only the plain -flto undoes -fno-lto.
  # On x86, the C library clears and copies a message faster than the compiler's `rep` instructions.
  lto_link_args = ['-flto', '-flto=auto'] + cc.get_supported_arguments(
    '-mmemset-strategy=libcall:-1:noalign',
    '-mmemcpy-strategy=libcall:-1:noalign',
  )
endif

archive = dependency('libarchive', include_type: 'system')
csv = cc.find_library('csv')
curl = dependency('libcurl', include_type: 'system')
event = dependency('libevent', include_type: 'system')
glib = dependency('glib-2.0', include_type: 'system')
gsl = dependency('gsl', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')
math = cc.find_library('m')
openssl = dependency('openssl', include_type: 'system')
seccomp = dependency('libseccomp', include_type: 'system')
sodium = dependency('libsodium', include_type: 'system')
serd = dependency('serd-0', include_type: 'system')
sqlite = dependency('sqlite3', include_type: 'system')
systemd = dependency('libsystemd', 'libelogind', include_type: 'system')
threads = dependency('threads')

includes = include_directories('src', '.')

# Folders add `name: dependency with its main()` for each program they provide.
program_parts = {}

# Each folder may use only those listed before it.
subdir('src/base')
subdir('src/dht')
subdir('src/market')
subdir('src/keeper')
subdir('src/buyer')
subdir('src/seller')
subdir('src/swarm')
subdir('src/peer')
subdir('src/util')
subdir('src/job')
subdir('src/run/sandbox')
subdir('src/files')
subdir('src/run/slurm')
subdir('src/run/runner')
subdir('src/home')
subdir('src/store')
subdir('src/reuse')
subdir('src/history')
subdir('src/net')
subdir('src/daemon')
subdir('src/api')
subdir('src/web')
subdir('src/daemon/main')
subdir('src/cli')
subdir('emulator')

# The programs sit side by side, in the build folder as in bindir, and find each other there.
programs = []
foreach name, program : program_parts
  programs += executable(name, dependencies: program, install: true)
endforeach

subdir('packaging')
if get_option('tests')
  subdir('bench')
  subdir('tests')
endif
