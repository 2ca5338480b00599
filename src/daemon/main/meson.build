program_parts += {
  'souk-peer': declare_dependency(sources: files('main.c', 'options.c'), dependencies: web),
}
