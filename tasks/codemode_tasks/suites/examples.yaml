# Worked examples. Each is written once, on a domain that no suite uses, and every mode renders it its own way.
tables:
  - facts: &tables |
      Tables:
      novels(novel_id: int, title: text, genre: "crime"|"fantasy"|"romance", pages: int)
      loans(loan_id: int, novel_id: int, state: "late"|"returned", fee: float)
    question: What is the total fee of the loans of crime novels?
    plan: |
      crime = filter_rows(table="novels", column="genre", op="=", value="crime")
      joined = join_tables(left="loans", right=crime["table"], on="novel_id")
      total = sum_column(table=joined["table"], column="fee")
      total
    plain_plan: |
      crime = {n["novel_id"] for n in novels if n["genre"] == "crime"}
      sum(loan["fee"] for loan in loans if loan["novel_id"] in crime)
    results:
      crime: {table: t_wmfa, row_count: 21}
      joined: {table: t_hbxu, row_count: 38}
      total: 519.25
  - question: What is the total fee of the late loans?
    plan: |
      late = filter_rows(table="loans", column="state", op="=", value="late")
      total = sum_column(table=late["table"], column="fee")
      total
    plain_plan: |
      sum(loan["fee"] for loan in loans if loan["state"] == "late")
    results:
      late: {table: t_pcyr, row_count: 64}
      total: 802.5
  - question: How many novels have more than 300 pages?
    plan: |
      long = filter_rows(table="novels", column="pages", op=">", value=300)
      long["row_count"]
    plain_plan: |
      sum(1 for n in novels if n["pages"] > 300)
    results:
      long: {table: t_kqzd, row_count: 47}
  - question: What is the title of the novel with id 208?
    plan: |
      found = filter_rows(table="novels", column="novel_id", op="=", value=208)
      page = read_rows(table=found["table"])
      page["rows"][0]["title"]
    plain_plan: |
      [n["title"] for n in novels if n["novel_id"] == 208][0]
    results:
      found: {table: t_rjne, row_count: 1}
      page: {rows: [{novel_id: 208, title: Persuasion, genre: romance, pages: 249}], rows_left: 0}
# The same questions. A tool list shows these rows, so they are few.
rows:
  - facts: *tables
    question: What is the total fee of the loans of crime novels?
    plan: |
      novels = get_novels()
      loans = get_loans()
      crime = {n["novel_id"] for n in novels if n["genre"] == "crime"}
      sum(loan["fee"] for loan in loans if loan["novel_id"] in crime)
    results: &rows
      novels:
        - {novel_id: 207, title: Rebecca, genre: crime, pages: 428}
        - {novel_id: 208, title: Persuasion, genre: romance, pages: 249}
        - {novel_id: 209, title: The Moonstone, genre: crime, pages: 528}
      loans:
        - {loan_id: 85, novel_id: 207, state: late, fee: 312.5}
        - {loan_id: 86, novel_id: 208, state: late, fee: 490.0}
        - {loan_id: 87, novel_id: 209, state: returned, fee: 206.75}
  - question: What is the total fee of the late loans?
    plan: |
      loans = get_loans()
      sum(loan["fee"] for loan in loans if loan["state"] == "late")
    results: *rows
  - question: How many novels have more than 300 pages?
    plan: |
      novels = get_novels()
      sum(1 for n in novels if n["pages"] > 300)
    results: *rows
  - question: What is the title of the novel with id 208?
    plan: |
      novels = get_novels()
      [n["title"] for n in novels if n["novel_id"] == 208][0]
    results: *rows
other:
  - facts: "These three examples use tools that you don't have: find_novel, get_shelf and list_loans."
    question: How many pages does the novel Emma have?
    plan: |
      novel = find_novel(title="Emma")
      novel["pages"]
    results:
      novel: {title: Emma, pages: 474, shelf_id: 12}
  - question: On which floor is the novel Dune?
    plan: |
      novel = find_novel(title="Dune")
      shelf = get_shelf(shelf_id=novel["shelf_id"])
      shelf["floor"]
    results:
      novel: {title: Dune, pages: 612, shelf_id: 47}
      shelf: {shelf_id: 47, floor: 3}
  - question: Who has borrowed the novel Persuasion?
    plan: |
      loans = list_loans(title="Persuasion")
      loans["rows"][0]["reader"]
    results:
      loans: {rows: [{loan_id: 86, reader: Marlow}], total: 1}
