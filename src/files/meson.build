files_store = declare_dependency(include_directories: includes, dependencies: [base, event])
