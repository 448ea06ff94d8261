# Worked examples. Each is written once, on a domain that no suite uses, and every mode renders it its own way.
tables:
  - facts: |
      Tables:
      novels(novel_id: int, genre: "crime"|"fantasy"|"romance", pages: int)
      loans(loan_id: int, novel_id: int, days: int)
    question: How many novels have more than 300 pages?
    plan: |
      long = filter_rows(table="novels", column="pages", op=">", value=300)
      long["row_count"]
    plain_plan: |
      sum(1 for n in novels if n["pages"] > 300)
    results:
      long: {table: t_kqzd, row_count: 47}
  - question: For how many days in total were crime novels on loan?
    plan: |
      joined = join_tables(left="loans", right="novels", on="novel_id")
      crime = filter_rows(table=joined["table"], column="genre", op="=", value="crime")
      days = sum_column(table=crime["table"], column="days")
      days
    plain_plan: |
      crime = {n["novel_id"] for n in novels if n["genre"] == "crime"}
      sum(loan["days"] for loan in loans if loan["novel_id"] in crime)
    results:
      joined: {table: t_wmfa, row_count: 212}
      crime: {table: t_hbxu, row_count: 38}
      days: 519
other:
  - facts: "These two examples use tools that you don't have: find_novel and get_shelf."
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
